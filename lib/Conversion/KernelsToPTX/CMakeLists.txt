vortex_add_library(VortexKernelsToPTX EmitPTX.cpp KernelsToNVVM.cpp
  LINK VortexCodeGen VortexLLVMCommon)
