add_subdirectory(Conversion)
add_subdirectory(Dialect)
add_subdirectory(Runtime)
add_subdirectory(Target)

vortex_add_library(VortexInitAll InitAll.cpp
  LINK
  VortexDialect
  VortexTarget
  VortexToTile
  VortexTileDialect
)
