# What is installed beside the programs, and the packages that `cpack` makes.

# Each program describes itself, from its option table, so it has to run on this machine.
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  get_property(programs GLOBAL PROPERTY FLAMEKIT_PROGRAMS)
  get_property(targets GLOBAL PROPERTY FLAMEKIT_PROGRAM_TARGETS)
  set(share ${PROJECT_BINARY_DIR}/share)
  add_custom_command(OUTPUT ${share}/stamp
    COMMAND ${CMAKE_COMMAND} "-DPROGRAMS=${programs}" -DBIN=${PROJECT_BINARY_DIR}/bin
      -DSHARE=${share} "-DEMULATOR=${CMAKE_CROSSCOMPILING_EMULATOR}"
      -P ${PROJECT_SOURCE_DIR}/cmake/Describe.cmake
    DEPENDS ${targets} ${PROJECT_SOURCE_DIR}/cmake/Describe.cmake
    COMMENT "Writing manual pages and completions"
    VERBATIM)
  add_custom_target(manuals ALL DEPENDS ${share}/stamp)
  install(DIRECTORY ${share}/man/ TYPE MAN)
  install(DIRECTORY ${share}/bash-completion ${share}/zsh ${share}/fish TYPE DATA)
endif()

install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)
# The manual links to these rules.
install(FILES collapse/analysis/origin.rules DESTINATION ${CMAKE_INSTALL_DOCDIR}/collapse/analysis)
# Sources only: trying an example leaves programs and recordings beside it.
install(DIRECTORY examples TYPE DOC USE_SOURCE_PERMISSIONS
  FILES_MATCHING REGEX "\\.(c|cpp|md|rs|service|sh|toml)$" PATTERN target EXCLUDE)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_CONTACT "flamekit maintainers")
set(CPACK_PACKAGE_VENDOR flamekit)
set(CPACK_PACKAGE_DESCRIPTION
  "Records Rust, C and C++ programs without perf, frame pointers or root, reads
other profilers' output, and draws interactive flame graphs.")
set(CPACK_PACKAGE_FILE_NAME flamekit-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
if(FLAMEKIT_STATIC)
  set(CPACK_GENERATOR TGZ)
  string(APPEND CPACK_PACKAGE_FILE_NAME -static)
endif()
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# Programs that we run and libraries that we open, which dpkg-shlibdeps cannot see.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "fonts-dejavu-core")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "binutils, cargo, libcurl4, libdebuginfod1, linux-perf, sudo, xdg-utils")
include(CPack)
