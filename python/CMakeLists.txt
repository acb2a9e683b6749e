# The extension module of vortex_mlir. A wheel holds it beside the two libraries,
# and beside vortex-run, which does the tuning.
# An ordinary build makes a whole package in python/ of the build folder, out of
# links to the sources.

find_package(Python 3.11 REQUIRED
  COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

if(SKBUILD_SABI_COMPONENT)
  set(abi STABLE_ABI)
endif()
nanobind_add_module(VortexPython ${abi} NB_SUPPRESS_WARNINGS NOMINSIZE
  NB_DOMAIN vortex_mlir
  native/Array.cpp native/Bindings.cpp native/Call.cpp native/Expander.cpp
  native/Function.cpp native/Handles.cpp native/PageIds.cpp native/Requests.cpp
  native/Variants.cpp)
target_link_libraries(VortexPython PRIVATE VortexCompiler VortexRuntime)
add_dependencies(VortexPython vortex-run)

set(package ${CMAKE_CURRENT_BINARY_DIR}/vortex_mlir)
set_target_properties(VortexPython PROPERTIES
  OUTPUT_NAME _native
  LIBRARY_OUTPUT_DIRECTORY ${package}
  INSTALL_RPATH $ORIGIN)

if(SKBUILD)
  set_target_properties(vortex-run PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS VortexPython VortexCompiler VortexRuntime vortex-run
    RUNTIME DESTINATION vortex_mlir COMPONENT python
    LIBRARY DESTINATION vortex_mlir COMPONENT python)
  return()
endif()

file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/vortex-run
  ${package}/vortex-run SYMBOLIC)
file(GLOB sources CONFIGURE_DEPENDS RELATIVE
  ${CMAKE_CURRENT_SOURCE_DIR}/vortex_mlir vortex_mlir/*)
list(REMOVE_ITEM sources __pycache__)
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/vortex_mlir/${source}
    ${package}/${source} SYMBOLIC)
endforeach()
