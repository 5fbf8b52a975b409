flamekit_library(flamekit_demangle)
target_include_directories(flamekit_demangle SYSTEM PRIVATE ${IBERTY_INCLUDE_DIR})
target_link_libraries(flamekit_demangle
  PUBLIC flamekit_core
  PRIVATE ${IBERTY_LIBRARY} Threads::Threads)

flamekit_program(stackdemangle stackdemangle_main.c flamekit_demangle)
