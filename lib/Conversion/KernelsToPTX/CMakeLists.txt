vortex_add_library(VortexKernelsToPTX EmitPTX.cpp Instructions.cpp KernelsToNVVM.cpp
  LINK VortexCodeGen VortexLLVMCommon VortexTileDialect)
