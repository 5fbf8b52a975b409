flamekit_library(flamekit_flamegraph
  FOLDERS report picture cairo cargo
  LOADED cairo)
target_link_libraries(flamekit_flamegraph PUBLIC flamekit_collapse flamekit_record
  PRIVATE ${CMAKE_DL_LIBS})

flamekit_program(cargo-flamegraph cargo_flamegraph_main.c flamekit_flamegraph)
flamekit_program(flamegraph flamegraph_main.c flamekit_flamegraph)
flamekit_program(stackrecord stackrecord_main.c flamekit_collapse)
flamekit_program(stackreport stackreport_main.c flamekit_flamegraph)

if(FLAMEKIT_CAIRO)
  flamekit_module(flamekit-cairo cairo)
  target_link_libraries(flamekit-cairo PRIVATE PkgConfig::cairo PkgConfig::fontconfig m)
  add_dependencies(flamekit_flamegraph flamekit-cairo)
endif()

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
  samples
  profile
  selection
  ranking
  noise
  figures
  lines
  shape
  chart
  scene
  layout
  generics
  label
  format
  axis
  colors
  pattern
  search
  places
  readings
  view
  state
  opening
  session
  activity
  dom
  theme
  bands
  painter
  tooltip
  graph
  pointer
  searchbox
  leaders
  track
  strip
  source
  header
  footer
  table
  help
  keys
  main
)
embed_viewer(viewer_style css page header strip panels source)
