flamekit_library(flamekit_collapse
  bpftrace.c
  chunk_source.c
  chunks.c
  collapse.c
  cpuprofile.c
  csv.c
  diff.c
  dtrace.c
  embedded_read.c
  embedded_write.c
  export.c
  export_callgrind.c
  export_pprof.c
  export_speedscope.c
  filter.c
  folded.c
  folded_write.c
  formats.c
  frame_parts.c
  functions.c
  gdb.c
  ghcprof.c
  idle_flags.c
  json_input.c
  jstack.c
  line_cache.c
  line_format.c
  lookalikes.c
  origin.c
  origin_rules.c
  origin_scopes.c
  pattern.c
  perf.c
  perf_cut.c
  perf_data.c
  perf_lines.c
  perf_names.c
  perf_syntax.c
  perf_tally.c
  pprof.c
  protobuf.c
  ranking.c
  reader.c
  reshape.c
  sample.c
  stap.c
  svg.c
  svg_boxes.c
  tool.c
  vsprof.c
  vtune.c
  walk.c
  xctrace.c
  xml.c
)
target_link_libraries(flamekit_collapse
  PUBLIC flamekit_record
  PRIVATE PkgConfig::expat PkgConfig::jansson PkgConfig::libdeflate PkgConfig::libpcre2-8
    PkgConfig::zlib)
flamekit_embed(flamekit_collapse origin_rules origin.rules)

flamekit_program(stackcollapse-recursive stackcollapse_recursive_main.c flamekit_collapse)
flamekit_program(stackdiff stackdiff_main.c flamekit_collapse)
flamekit_program(stackexport stackexport_main.c flamekit_collapse)
flamekit_program(stackfilter stackfilter_main.c flamekit_collapse)

flamekit_program(stackcollapse stackcollapse_main.c flamekit_collapse)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS formats.def)
file(STRINGS formats.def rows REGEX "^FORMAT")
foreach(row IN LISTS rows)
  string(REGEX REPLACE "FORMAT\\((.*)\\).*" "\\1" format "${row}")
  string(REPLACE _ - format ${format})
  flamekit_alias(stackcollapse-${format} stackcollapse)
endforeach()
