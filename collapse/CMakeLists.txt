flamekit_library(flamekit_collapse
  chunk_source.c
  chunks.c
  collapse.c
  diff.c
  dtrace.c
  embedded_read.c
  embedded_write.c
  filter.c
  folded.c
  folded_write.c
  formats.c
  frame_parts.c
  functions.c
  line_cache.c
  origin.c
  origin_rules.c
  origin_scopes.c
  pattern.c
  perf.c
  perf_names.c
  perf_syntax.c
  perf_tally.c
  ranking.c
  reader.c
  reshape.c
  walk.c
)
target_link_libraries(flamekit_collapse
  PUBLIC flamekit_core flamekit_demangle
  PRIVATE PkgConfig::libpcre2-8 PkgConfig::zlib)
flamekit_embed(flamekit_collapse origin_rules origin.rules)

flamekit_program(stackcollapse stackcollapse_main.c flamekit_collapse)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS formats.def)
file(STRINGS formats.def rows REGEX "^FORMAT")
foreach(row IN LISTS rows)
  string(REGEX REPLACE "FORMAT\\((.*)\\).*" "\\1" format "${row}")
  string(REPLACE _ - format ${format})
  flamekit_alias(stackcollapse-${format} stackcollapse)
endforeach()
