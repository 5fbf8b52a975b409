/* The module that draws PNG and PDF. It is loaded only for those, since cairo and the twenty
 * libraries that it needs would slow every start. */
#pragma once

#include "flamegraph/picture/painter.h"

#define CAIRO_MODULE_FILE "libflamekit-cairo.so"
/* The number changes with any change to this file or painter.h. */
#define CAIRO_MODULE_SYMBOL flamekit_cairo_module_2
#define CAIRO_MAX_PIXELS 32767

struct canvas {
	bool pdf;
	double width, height, scale;
	struct gradient background;
	const char *label_font; /* one family */
	void (*write)(void *context, struct span bytes);
	void *context;
};

struct cairo_module {
	/* Borrows the canvas. NULL if memory ran out; any other failure shows in finish(). */
	struct painter *(*start)(const struct canvas *canvas);
	/* Writes the file and frees the painter. Gives NULL, or what went wrong.
	 * `missing_letter` becomes the first that no installed font has, or 0. */
	const char *(*finish)(struct painter *painter, uint32_t *missing_letter);
};
