/* The palettes of --colors: each sorts names into families of colours. */
#pragma once

#include "core/profile/profile.h"
#include "flamegraph/picture/color.h"

/* Picks one colour of a family. Both run from 0 to 1. */
struct shade {
	double hue, lightness;
};

struct palette;

/* Ends with NULL. */
extern const char *const palette_names[];

/* NULL if there is none. */
const struct palette *palette_named(const char *name);
color palette_color(const struct palette *palette, struct span name, enum origin origin,
		    struct shade shade);

/* What the "origin" palette gives frames of this origin, on average. */
color palette_origin_color(enum origin origin);
