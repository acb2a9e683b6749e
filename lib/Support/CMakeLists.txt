vortex_add_library(VortexSupport Source.cpp)
