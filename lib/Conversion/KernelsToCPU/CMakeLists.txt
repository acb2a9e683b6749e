vortex_add_library(VortexKernelsToCPU EmulateLanes.cpp KernelsToCPU.cpp
  LINK VortexLLVMCommon)
