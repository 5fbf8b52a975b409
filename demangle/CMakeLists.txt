flamekit_library(flamekit_demangle)
target_link_libraries(flamekit_demangle
  PUBLIC flamekit_core
  PRIVATE iberty::iberty Threads::Threads)

flamekit_program(stackdemangle stackdemangle_main.c flamekit_demangle)
