add_subdirectory(Vortex)
add_subdirectory(Tile)
