/* Our SVG: the stored profile, the viewer, and the still picture that shows without script. */
#pragma once

#include "flamegraph/picture/picture.h"

/* Whether a declaration of this encoding is true of a file in ASCII. */
bool svg_supports_encoding(const char *encoding);

void svg_write(const struct picture *picture, struct output *output);
