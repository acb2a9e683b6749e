add_subdirectory(vortex-opt)
