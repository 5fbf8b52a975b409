flamekit_library(flamekit_causal)
target_link_libraries(flamekit_causal PUBLIC flamekit_collapse flamekit_record m)

flamekit_program(stackcausal stackcausal_main.c flamekit_causal)

flamekit_module(flamekit-causal runtime)
target_link_libraries(flamekit-causal PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# Lazy binding would run the loader inside the signal handler.
target_link_options(flamekit-causal PRIVATE LINKER:-z,now)
# The wrappers need the C library's declarations as they are, not its inline versions.
target_compile_options(flamekit-causal PRIVATE -U_FORTIFY_SOURCE -ftls-model=initial-exec)
add_dependencies(stackcausal flamekit-causal)

install(FILES include/flamekit/causal.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/flamekit)
install(FILES rust/Cargo.toml DESTINATION ${CMAKE_INSTALL_DATADIR}/flamekit/stackcausal)
install(FILES rust/src/lib.rs DESTINATION ${CMAKE_INSTALL_DATADIR}/flamekit/stackcausal/src)
