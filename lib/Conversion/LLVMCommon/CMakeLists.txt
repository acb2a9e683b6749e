vortex_add_library(VortexLLVMCommon KernelABI.cpp Lowering.cpp)
