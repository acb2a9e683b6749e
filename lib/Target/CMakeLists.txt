vortex_add_library(VortexTarget Target.cpp)
