/* Our SVG: the stored profile, the viewer, and the still picture that shows without script. */
#pragma once

#include "flamegraph/picture.h"

/* Whether a declaration of this encoding is true of a file in ASCII. */
bool svg_supports_encoding(const char *encoding);

/* `stored` is the tree that the viewer starts from. */
void svg_write(const struct picture *picture, const struct tree *stored, struct output *output);
