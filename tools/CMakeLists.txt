add_subdirectory(common)
add_subdirectory(vortex-compile)
add_subdirectory(vortex-opt)
add_subdirectory(vortex-run)
