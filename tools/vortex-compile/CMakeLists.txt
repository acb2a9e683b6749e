add_executable(vortex-compile vortex-compile.cpp)
target_link_libraries(vortex-compile PRIVATE VortexToolsCommon VortexCompiler)
