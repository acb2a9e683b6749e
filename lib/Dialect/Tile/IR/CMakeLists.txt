vortex_add_library(VortexTileDialect
  TableOps.cpp
  TileBuffer.cpp
  TileDialect.cpp
  TileOps.cpp
  TilingInterfaceImpl.cpp
  LINK VortexDialect)
