/* Text for the cairo module. cairo draws a string in a single font, so letters that this lacks
 * are taken from the nearest font that has them, as a browser does. */
#pragma once

#include "flamegraph/picture/painter.h"

#include <cairo.h>
#include <fontconfig/fontconfig.h>

/* Start with the first member set and the others zero. */
struct lettering {
	const char *label_font;		   /* borrowed */
	FcFontSet *nearest[FACE_BOLD + 1]; /* for each face, once it meets a letter beyond ASCII */
	uint32_t missing_letter;	   /* the first that no font had, or 0 */
};

/* Draws in cairo's current colour. */
void lettering_paint(struct lettering *self, cairo_t *cairo, const struct paint_text *style,
		     const char *text);
void lettering_release(struct lettering *self);
