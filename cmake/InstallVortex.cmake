# Installs the tools, the libraries, the public headers and a CMake package.
# The folder may be moved afterwards. A wheel has rules of its own, in python/.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(tools vortex-compile vortex-lsp-server vortex-opt vortex-run)
file(RELATIVE_PATH libraries
  ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(${tools} PROPERTIES INSTALL_RPATH $ORIGIN/${libraries})
set_target_properties(vortex-lsp-server vortex-opt VortexMLIR PROPERTIES
  INSTALL_RPATH_USE_LINK_PATH ON)
foreach(library Compiler MLIR Runtime)
  set_target_properties(Vortex${library} PROPERTIES EXPORT_NAME ${library})
endforeach()
install(TARGETS ${tools} VortexCompiler VortexMLIR VortexRuntime
  EXPORT VortexTargets
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

install(DIRECTORY include/vortex-c TYPE INCLUDE)
foreach(header InitAll.h Pipelines/Pipelines.h)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES include/vortex/${header}
    DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/vortex/${folder})
endforeach()
set(dialect vortex/Dialect/Vortex/IR)
install(DIRECTORY include/${dialect}/ ${PROJECT_BINARY_DIR}/include/${dialect}/
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/${dialect}
  FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN CMakeFiles EXCLUDE)
install(FILES LICENSE TYPE DOC)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/Vortex)
install(EXPORT VortexTargets NAMESPACE Vortex:: DESTINATION ${package})
write_basic_package_version_file(VortexConfigVersion.cmake
  COMPATIBILITY SameMinorVersion)
configure_file(cmake/VortexConfig.cmake.in VortexConfig.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/VortexConfig.cmake
  ${PROJECT_BINARY_DIR}/VortexConfigVersion.cmake DESTINATION ${package})
