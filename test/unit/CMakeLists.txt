find_package(GTest)
if(NOT GTest_FOUND)
  message(STATUS "GoogleTest was not found, so there are no unit tests")
  return()
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(VortexMockCuda SHARED MockCuda.cpp)
target_include_directories(VortexMockCuda PUBLIC
  ${PROJECT_SOURCE_DIR}/lib/Runtime)

# Neither binary needs a shared LLVM, so both also run on a bare GPU host.
add_executable(vortex-runtime-tests
  CpuTest.cpp CudaTest.cpp ExecuteTest.cpp Fixture.cpp ValidationTest.cpp)
target_link_libraries(vortex-runtime-tests PRIVATE
  VortexMockCuda VortexRuntime GTest::gtest_main ${CMAKE_DL_LIBS})
add_test(NAME runtime COMMAND vortex-runtime-tests)

add_executable(vortex-tensor-file-tests TensorFilesTest.cpp)
target_link_libraries(vortex-tensor-file-tests PRIVATE
  VortexTensorFiles GTest::gtest_main)
target_link_options(vortex-tensor-file-tests PRIVATE
  LINKER:--gc-sections LINKER:--as-needed)
add_test(NAME tensor-files COMMAND vortex-tensor-file-tests)

find_package(CUDAToolkit 11.8 QUIET)
if(CUDAToolkit_FOUND)
  add_library(VortexCudaDeclarations OBJECT CudaDeclarations.cpp)
  target_include_directories(VortexCudaDeclarations PRIVATE
    ${PROJECT_SOURCE_DIR}/lib/Runtime)
  target_include_directories(VortexCudaDeclarations SYSTEM PRIVATE
    ${CUDAToolkit_INCLUDE_DIRS})
endif()
