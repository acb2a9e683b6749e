add_subdirectory(Vortex)
