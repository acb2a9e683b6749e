# Compiler flags and the functions that declare Vortex's libraries.

include(CheckLinkerFlag)

find_program(VORTEX_CCACHE ccache)
if(VORTEX_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # ccache takes a precompiled header only with these settings.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env
    CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
    ${VORTEX_CCACHE})
endif()

check_linker_flag(CXX -fuse-ld=lld VORTEX_HAVE_LLD)
if(VORTEX_HAVE_LLD)
  add_link_options(-fuse-ld=lld)
endif()

add_compile_options(-Wall -Wextra -Wno-unused-parameter
  -ffunction-sections -fdata-sections -fvisibility-inlines-hidden)
if(VORTEX_ENABLE_ASSERTIONS)
  add_compile_options(-UNDEBUG)
endif()

# What every file that includes MLIR is compiled with. It links nothing: each
# binary picks either MLIR's archives or its shared library, never both.
add_library(VortexMLIRHeaders INTERFACE)
target_include_directories(VortexMLIRHeaders INTERFACE
  ${PROJECT_SOURCE_DIR}/include)
target_include_directories(VortexMLIRHeaders SYSTEM INTERFACE
  ${PROJECT_BINARY_DIR}/include ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
target_compile_options(VortexMLIRHeaders INTERFACE -fno-exceptions
  "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
if(NOT LLVM_ENABLE_RTTI)
  target_compile_options(VortexMLIRHeaders INTERFACE -fno-rtti)
endif()

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(VortexPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_link_libraries(VortexPrecompiled PRIVATE VortexMLIRHeaders)
target_precompile_headers(VortexPrecompiled PRIVATE
  ${PROJECT_SOURCE_DIR}/cmake/Precompiled.h)
# It names files of the folder that it was built in. A copy from a cache that
# several folders share would be of no use once that one is deleted.
set_target_properties(VortexPrecompiled PROPERTIES CXX_COMPILER_LAUNCHER "")

add_custom_target(VortexGeneratedHeaders)

# vortex_tablegen(<name> <source.td> <output> <flags> [<output> <flags>]...)
# Runs mlir-tblgen once for each output. <flags> is one quoted string.
function(vortex_tablegen name source)
  set(outputs)
  while(ARGN)
    list(POP_FRONT ARGN output flags)
    separate_arguments(flags)
    set(output ${CMAKE_CURRENT_BINARY_DIR}/${output})
    list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
    add_custom_command(OUTPUT ${output}
      COMMAND ${MLIR_TABLEGEN_EXE} ${flags} -I${PROJECT_SOURCE_DIR}/include
        ${includes} ${CMAKE_CURRENT_SOURCE_DIR}/${source}
        --write-if-changed -o ${output} -d ${output}.d
      DEPENDS ${source}
      DEPFILE ${output}.d)
    list(APPEND outputs ${output})
  endwhile()
  add_custom_target(${name} DEPENDS ${outputs})
  add_dependencies(VortexGeneratedHeaders ${name})
endfunction()

# vortex_add_library(<name> <source>... [LINK <library>...])
# A static library of the compiler, built with the precompiled header.
function(vortex_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" LINK)
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC VortexMLIRHeaders ${ARG_LINK})
  target_precompile_headers(${name} REUSE_FROM VortexPrecompiled)
  add_dependencies(${name} VortexGeneratedHeaders)
endfunction()
