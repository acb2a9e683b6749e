vortex_add_library(VortexTileDialect
  DenseOps.cpp
  TableOps.cpp
  TileBuffer.cpp
  TileDialect.cpp
  TileOps.cpp
  TilingInterfaceImpl.cpp
  LINK VortexDialect)
