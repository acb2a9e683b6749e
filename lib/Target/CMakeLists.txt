vortex_add_library(VortexTarget Target.cpp)
vortex_add_library(VortexCodeGen CodeGen.cpp LINK VortexTarget)
