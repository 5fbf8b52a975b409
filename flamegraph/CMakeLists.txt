flamekit_library(flamekit_flamegraph
  annotation.c
  cargo_build.c
  cargo_call.c
  cargo_choose.c
  cargo_options.c
  cargo_profile.c
  color.c
  coloring.c
  command.c
  disassembly.c
  external.c
  heading.c
  idle_picture_flags.c
  image.c
  label.c
  layout.c
  layout_chart.c
  name_attributes.c
  palette.c
  palette_map.c
  picture.c
  picture_heading.c
  render.c
  render_options.c
  report.c
  report_calls.c
  report_page.c
  report_parts.c
  report_source.c
  source_file.c
  svg.c
  toml_keys.c
  viewer.c
  viewpoint.c
)
target_link_libraries(flamekit_flamegraph PUBLIC flamekit_collapse flamekit_record
  PRIVATE PkgConfig::jansson ${CMAKE_DL_LIBS})

flamekit_program(cargo-flamegraph cargo_flamegraph_main.c flamekit_flamegraph)
flamekit_program(flamegraph flamegraph_main.c flamekit_flamegraph)
flamekit_program(stackreport stackreport_main.c flamekit_flamegraph)

flamekit_module(flamekit-cairo cairo_module.c lettering.c)
target_link_libraries(flamekit-cairo PRIVATE PkgConfig::cairo PkgConfig::fontconfig m)
add_dependencies(flamekit_flamegraph flamekit-cairo)

# embed_viewer(NAME EXTENSION FILE...): bundles files of viewer/ and embeds them as NAME.inc.
function(embed_viewer name extension)
  set(bundle ${CMAKE_CURRENT_BINARY_DIR}/${name}.${extension})
  list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/viewer/ OUTPUT_VARIABLE files)
  list(TRANSFORM files APPEND .${extension})
  add_custom_command(OUTPUT ${bundle}
    COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" -DOUTPUT=${bundle}
      -P ${PROJECT_SOURCE_DIR}/cmake/Bundle.cmake
    DEPENDS ${files} ${PROJECT_SOURCE_DIR}/cmake/Bundle.cmake
    VERBATIM)
  flamekit_embed(flamekit_flamegraph ${name} ${bundle})
endfunction()

# Each module follows those that it imports.
embed_viewer(viewer_script js
  settings
  names
  tree
  profile
  reshape
  chart
  scene
  layout
  generics
  label
  format
  colors
  search
  ranking
  state
  opening
  session
  dom
  theme
  painter
  tooltip
  graph
  pointer
  searchbox
  leaders
  header
  footer
  table
  help
  keys
  main
)
embed_viewer(viewer_style css page header panels)
