add_library(VortexEmulator STATIC Emulator.cpp Fibre.cpp)
target_include_directories(VortexEmulator PUBLIC ${PROJECT_SOURCE_DIR}/include)
# Tests spend their time here, whatever the build type.
target_compile_options(VortexEmulator PRIVATE -O2)
