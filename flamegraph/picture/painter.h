/* What a picture is drawn with: SVG elements, or cairo. Lengths are in pixels, from the top left.
 */
#pragma once

#include "flamegraph/picture/color.h"

#define PAINT_LABEL_INK 0x1d2129u

struct paint_rect {
	double x, y, width, height, radius;
	color fill;
	color stroke; /* or COLOR_NONE */
};

enum paint_face {
	FACE_LABEL, /* the font of the options */
	FACE_CODE,
	FACE_PLAIN,
	FACE_BOLD,
};

struct paint_text {
	double x, baseline, size;
	enum paint_face face;
	color fill;
	bool ends_at_x;
};

struct painter {
	void (*rect)(struct painter *painter, const struct paint_rect *rect);
	/* `text` is valid UTF-8 without control characters. */
	void (*text)(struct painter *painter, const struct paint_text *style, const char *text);
	/* Around the rectangle and labels of each frame. Both may be NULL. */
	void (*begin_frame)(struct painter *painter, struct span name, struct span description);
	void (*end_frame)(struct painter *painter);
};
