cmake_minimum_required(VERSION 3.20)
project(AheadOfTime LANGUAGES C)

find_package(Vortex 0.1 REQUIRED)
set(VORTEX_TARGET cpu CACHE STRING "The target of the kernels")

set(source ${PROJECT_SOURCE_DIR}/pages.mlir)
set(compile Vortex::vortex-compile ${source} --target=${VORTEX_TARGET})
add_custom_command(OUTPUT pages.h pages.o
  COMMAND ${compile} --emit=header -o pages.h
  COMMAND ${compile} --emit=object -o pages.o
  DEPENDS ${source} Vortex::vortex-compile
  VERBATIM)

add_executable(score main.c pages.h pages.o)
target_include_directories(score PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(score PRIVATE Vortex::Runtime m)
