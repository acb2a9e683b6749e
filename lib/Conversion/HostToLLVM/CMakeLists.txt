vortex_add_library(VortexHostToLLVM
  Descriptor.cpp HostToABI.cpp HostToLLVM.cpp LinkKernels.cpp TensorMaps.cpp
  LINK VortexLLVMCommon VortexTarget VortexTileDialect)
