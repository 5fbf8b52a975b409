flamekit_library(flamekit_collapse
  FOLDERS text analysis compare export push formats formats/perf)
target_link_libraries(flamekit_collapse
  PUBLIC flamekit_record
  PRIVATE PkgConfig::expat PkgConfig::libdeflate PkgConfig::libpcre2-8
    PkgConfig::zlib)
flamekit_embed(flamekit_collapse origin_rules analysis/origin.rules)

flamekit_program(stackcollapse-recursive stackcollapse_recursive_main.c flamekit_collapse)
flamekit_program(stackdiff stackdiff_main.c flamekit_collapse)
flamekit_program(stackexport stackexport_main.c flamekit_collapse)
flamekit_program(stackfilter stackfilter_main.c flamekit_collapse)

flamekit_program(stackcollapse stackcollapse_main.c flamekit_collapse)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS formats/formats.def)
file(STRINGS formats/formats.def rows REGEX "^FORMAT")
foreach(row IN LISTS rows)
  string(REGEX REPLACE "FORMAT\\((.*)\\).*" "\\1" format "${row}")
  string(REPLACE _ - format ${format})
  flamekit_alias(stackcollapse-${format} stackcollapse)
endforeach()
