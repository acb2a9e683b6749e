add_executable(vortex-opt vortex-opt.cpp)
target_link_libraries(vortex-opt PRIVATE
  VortexInitAll VortexSupport VortexToolFiles MLIR LLVM)
