flamekit_library(flamekit_core
  FOLDERS base io options profile)
target_link_libraries(flamekit_core
  PUBLIC Threads::Threads m ${CMAKE_DL_LIBS}
  PRIVATE PkgConfig::zlib PkgConfig::libzstd)
set_property(SOURCE base/self.c PROPERTY COMPILE_DEFINITIONS
  FLAMEKIT_VERSION="${PROJECT_VERSION}" FLAMEKIT_BIN_TO_MODULES="${FLAMEKIT_BIN_TO_MODULES}")
