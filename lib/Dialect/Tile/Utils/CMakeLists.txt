vortex_add_library(VortexTileUtils
  Contraction.cpp
  Identity.cpp
  Kernels.cpp
  Layout.cpp
  MatmulTypes.cpp
  TF32.cpp
  LINK VortexTarget VortexTileDialect)
