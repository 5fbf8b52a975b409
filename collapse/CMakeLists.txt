flamekit_library(flamekit_collapse
  embedded_read.c
  embedded_write.c
)
target_link_libraries(flamekit_collapse
  PUBLIC flamekit_core flamekit_demangle
  PRIVATE PkgConfig::zlib)
