vortex_add_library(VortexTileUtils
  Contraction.cpp
  Kernels.cpp
  Layout.cpp
  MatmulTypes.cpp
  LINK VortexTarget VortexTileDialect)
