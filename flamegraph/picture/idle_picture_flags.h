/* Some of the picture's flags mean nothing for a format, a kind of profile, or beside another. */
#pragma once

#include "flamegraph/picture/render.h"

/* Warns of each such flag. Call it after render_prepare(). */
void idle_picture_flags_warn(const struct render_options *options, const struct profile *profile);
