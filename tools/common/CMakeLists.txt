# This links nothing, since vortex-opt takes LLVM as a shared library.
add_library(VortexToolFiles OBJECT Files.cpp)
target_include_directories(VortexToolFiles PUBLIC .)
target_link_libraries(VortexToolFiles PUBLIC VortexMLIRHeaders)

# The other tools take LLVM's support library as an archive, and the compiler
# through its C API, so they run on a host that has no LLVM.
add_library(VortexToolsCommon STATIC Tool.cpp)
target_compile_definitions(VortexToolsCommon PRIVATE
  VORTEX_VERSION="${PROJECT_VERSION}")
target_link_libraries(VortexToolsCommon PUBLIC
  VortexOlderLibc VortexToolFiles LLVMSupport)
target_link_options(VortexToolsCommon INTERFACE
  LINKER:--gc-sections LINKER:--as-needed)
