flamekit_library(flamekit_flamegraph
  report.c
  report_page.c
  report_parts.c
)
target_link_libraries(flamekit_flamegraph PUBLIC flamekit_collapse)
