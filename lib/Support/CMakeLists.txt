vortex_add_library(VortexSupport Foreign.cpp Source.cpp)

# The tools link this too, so it needs only LLVM's support library.
add_library(VortexTuningFile STATIC TuningFile.cpp)
target_link_libraries(VortexTuningFile PUBLIC VortexMLIRHeaders)

# For each binary that takes LLVM's support library as an archive.
add_library(VortexOlderLibc STATIC OlderLibc.cpp)
target_link_options(VortexOlderLibc INTERFACE
  LINKER:--wrap=arc4random,--undefined=__wrap_arc4random)
