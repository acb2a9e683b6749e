add_executable(vortex-lsp-server vortex-lsp-server.cpp)
target_link_libraries(vortex-lsp-server PRIVATE
  VortexMLIR VortexMLIRHeaders MLIR LLVM)
