flamekit_library(flamekit_record
  FOLDERS process unwind model perfdata runtime
    sources sources/perf sources/ptrace sources/heap sources/root
  LOADED runtime)
target_link_libraries(flamekit_record
  PUBLIC flamekit_symbols
  PRIVATE m PkgConfig::libdw PkgConfig::libelf PkgConfig::libzstd)

flamekit_program(stackrecord stackrecord_main.c flamekit_record)

flamekit_module(flamekit-heap runtime)
# Lazy binding would enter the loader, and use kilobytes of stack, from inside malloc.
target_link_options(flamekit-heap PRIVATE LINKER:-z,now)
target_compile_options(flamekit-heap PRIVATE -fasynchronous-unwind-tables -fno-builtin)
target_link_libraries(flamekit-heap PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(flamekit_record flamekit-heap)
