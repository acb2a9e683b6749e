vortex_add_library(VortexDialect
  MatmulOp.cpp
  VortexAttrs.cpp
  VortexDialect.cpp
  VortexOps.cpp
  VortexTypes.cpp)
