flamekit_library(flamekit_record
  FOLDERS process unwind model perfdata hooks runtime runtime/preload runtime/heap runtime/timer
    sources sources/channel sources/perf sources/ptrace sources/timer sources/inject
    sources/heap sources/async sources/root sinks session
  LOADED runtime runtime/preload runtime/heap runtime/timer)
target_link_libraries(flamekit_record
  PUBLIC flamekit_symbols
  PRIVATE m PkgConfig::libdw PkgConfig::libelf PkgConfig::libzstd)

add_subdirectory(runtime)
