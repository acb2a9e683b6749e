add_subdirectory(Compiler)
add_subdirectory(Conversion)
add_subdirectory(Dialect)
add_subdirectory(Emulator)
add_subdirectory(Pipelines)
add_subdirectory(Plugin)
add_subdirectory(Runtime)
add_subdirectory(Support)
add_subdirectory(Target)

vortex_add_library(VortexInitAll InitAll.cpp
  LINK
  VortexDialect
  VortexPipelines
  VortexTarget
  VortexToTile
  VortexTileDialect
  VortexTileToGPU
  VortexTileTransforms
)
