vortex_add_library(VortexDialect
  VortexAttrs.cpp
  VortexDialect.cpp
  VortexOps.cpp
  VortexTypes.cpp)
