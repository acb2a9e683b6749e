# The dialects and passes on top of the shared MLIR. mlir-opt loads this as a
# plugin, and other compilers link it.
add_library(VortexMLIR SHARED Plugin.cpp)
target_compile_definitions(VortexMLIR PRIVATE
  VORTEX_VERSION="${PROJECT_VERSION}")
target_link_libraries(VortexMLIR PRIVATE VortexInitAll MLIR LLVM)
target_link_options(VortexMLIR PRIVATE LINKER:--no-undefined)
