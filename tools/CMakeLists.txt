add_subdirectory(common)
add_subdirectory(vortex-opt)
