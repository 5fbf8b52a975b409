flamekit_library(flamekit_symbols
  FOLDERS elf search dwarf module generated)
target_link_libraries(flamekit_symbols
  PUBLIC flamekit_demangle
  PRIVATE PkgConfig::libelf PkgConfig::libdeflate PkgConfig::libzstd PkgConfig::liblzma
    ${CMAKE_DL_LIBS})
