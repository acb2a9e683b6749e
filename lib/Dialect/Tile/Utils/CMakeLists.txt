vortex_add_library(VortexTileUtils
  Contraction.cpp
  Kernels.cpp
  Layout.cpp
  LINK VortexTarget VortexTileDialect)
