vortex_add_library(VortexToTile
  Lowerings.cpp
  RowsBuilder.cpp
  VortexToTile.cpp
  LINK
  VortexDialect
  VortexTileDialect)
