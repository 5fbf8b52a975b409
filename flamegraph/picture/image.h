/* The picture as PNG or PDF, through the cairo module. */
#pragma once

#include "flamegraph/picture/picture.h"

/* It stays loaded. NULL on failure. */
const struct cairo_module *image_load_module(struct error *err);

bool image_write(const struct picture *picture, struct output *output, struct error *err);
