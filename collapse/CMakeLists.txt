flamekit_library(flamekit_collapse
  diff.c
  embedded_read.c
  embedded_write.c
  filter.c
  frame_parts.c
  functions.c
  origin.c
  origin_rules.c
  origin_scopes.c
  pattern.c
  ranking.c
  reshape.c
  walk.c
)
target_link_libraries(flamekit_collapse
  PUBLIC flamekit_core flamekit_demangle
  PRIVATE PkgConfig::libpcre2-8 PkgConfig::zlib)
flamekit_embed(flamekit_collapse origin_rules origin.rules)
