# `vortex-docs` rewrites reference/ from the TableGen files.
# `check-vortex-docs` fails if that would change anything.

set(tablegen ${MLIR_TABLEGEN_EXE})
if(TARGET ${tablegen})
  set(tablegen $<TARGET_FILE:${tablegen}>)
endif()

function(vortex_add_reference_target name check)
  add_custom_target(${name}
    COMMAND ${CMAKE_COMMAND} -DCHECK=${check} -DTABLEGEN=${tablegen}
      "-DMLIR_INCLUDE_DIRS=${MLIR_INCLUDE_DIRS}"
      -P ${PROJECT_SOURCE_DIR}/cmake/GenerateReference.cmake
    VERBATIM)
endfunction()

vortex_add_reference_target(vortex-docs OFF)
vortex_add_reference_target(check-vortex-docs ON)
