/* The file in which --cp keeps each function's colour, as lines of "name->rgb(r,g,b)". */
#pragma once

#include "core/base/error.h"
#include "flamegraph/picture/color.h"

#define PALETTE_MAP_PATH "palette.map"

struct palette_map;

/* A missing file is an empty map. NULL on failure. */
struct palette_map *palette_map_load(const char *path, struct error *err);
void palette_map_free(struct palette_map *map);

/* The name's colour. A new name gets `proposed`, from now on. */
color palette_map_settle(struct palette_map *map, struct span name, color proposed);
bool palette_map_save(const struct palette_map *map, const char *path, struct error *err);
