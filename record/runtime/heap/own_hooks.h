/* Hooks the allocators of the process that has preloaded us, before its other code runs. */
#pragma once

#include <link.h>

/* Tells the recorder of each function that it cannot hook. */
void own_hooks_install(const struct link_map *first_object);
