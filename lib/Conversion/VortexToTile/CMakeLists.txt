vortex_add_library(VortexToTile
  Lowerings.cpp
  MatmulToLinalg.cpp
  RowsBuilder.cpp
  VortexToTile.cpp
  LINK
  VortexDialect
  VortexTileDialect)
