# The one part that catches exceptions, and so has no precompiled header.
add_library(VortexIsolation STATIC Isolation.cpp)
target_include_directories(VortexIsolation
  INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(VortexIsolation SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS})
target_link_options(VortexIsolation INTERFACE
  LINKER:--wrap=abort,--wrap=__assert_fail)

# The compiler holds its own copy of MLIR and LLVM and exports only its C API,
# so it runs where they are not installed, and loads beside other copies.
add_library(VortexCompiler SHARED
  Cache.cpp Compiler.cpp Diagnostics.cpp Header.cpp JIT.cpp
  Parse.cpp Tuning.cpp)
target_precompile_headers(VortexCompiler REUSE_FROM VortexPrecompiled)
add_dependencies(VortexCompiler VortexGeneratedHeaders)
set_target_properties(VortexCompiler PROPERTIES
  DEFINE_SYMBOL ""
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
target_include_directories(VortexCompiler PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

# MLIR's archives go by path, since its imported targets may name the shared
# LLVM. The linker takes from them only what is used.
file(GLOB mlir_archives ${LLVM_LIBRARY_DIR}/libMLIR*.a)
list(FILTER mlir_archives EXCLUDE REGEX "/libMLIR[^/]*(CAPI|Test)[^/]*$")
if(NOT mlir_archives)
  message(FATAL_ERROR "MLIR's static libraries are not in ${LLVM_LIBRARY_DIR}")
endif()
llvm_map_components_to_libnames(llvm_archives
  bitwriter frontendopenmp irreader linker native NVPTX orcjit passes)

target_link_libraries(VortexCompiler PRIVATE
  VortexEmulator VortexInitAll VortexIsolation VortexOlderLibc VortexPipelines
  VortexSupport VortexTuningFile
  -Wl,--start-group ${mlir_archives} -Wl,--end-group ${llvm_archives})
# The kernel cache tells builds apart by their id.
target_link_options(VortexCompiler PRIVATE LINKER:--build-id=sha1
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Exports.map
  LINKER:--gc-sections LINKER:--as-needed LINKER:--no-undefined
  $<$<CONFIG:Release,MinSizeRel>:LINKER:--strip-all>)
if(VORTEX_HAVE_LLD)
  target_link_options(VortexCompiler PRIVATE
    $<$<CONFIG:Release,MinSizeRel>:LINKER:--icf=all>)
endif()
