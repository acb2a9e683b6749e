# The tools take LLVM's support library as an archive, and the compiler through
# its C API, so they run on a host that has no LLVM.
add_library(VortexToolsCommon STATIC Tool.cpp)
target_include_directories(VortexToolsCommon PUBLIC .)
target_compile_definitions(VortexToolsCommon PRIVATE
  VORTEX_VERSION="${PROJECT_VERSION}")
target_link_libraries(VortexToolsCommon PUBLIC VortexMLIRHeaders LLVMSupport)
target_link_options(VortexToolsCommon INTERFACE
  LINKER:--gc-sections LINKER:--as-needed)
