# The runtime depends on neither LLVM nor the CUDA Toolkit, and exports only its
# C API.
find_package(Threads REQUIRED)

add_library(VortexRuntime SHARED
  CAPI.cpp
  Context.cpp
  CpuDevice.cpp
  CudaDevice.cpp
  CudaDriver.cpp
  CudaStaging.cpp
  Execute.cpp
  Module.cpp
  PageTable.cpp
  Profile.cpp
  Symbols.cpp
  Tensor.cpp
  ThreadPool.cpp)
target_include_directories(VortexRuntime PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(VortexRuntime PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(VortexRuntime PRIVATE LINKER:--gc-sections
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
set_target_properties(VortexRuntime PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
