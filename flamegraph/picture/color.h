/* Colours without transparency. */
#pragma once

#include "core/base/buffer.h"

/* 0xRRGGBB */
typedef uint32_t color;
#define COLOR_NONE UINT32_MAX

/* From the top of the picture to its bottom. */
struct gradient {
	color top, bottom;
};

/* `from` at 0, `to` at 1. */
color color_mix(color from, color to, double share);
/* Whether text on it must be light. */
bool color_is_dark(color value);

/* Reads "#rrggbb", "#rgb" or "rgb(r,g,b)". */
bool color_parse(struct span text, color *value);
/* As "#rrggbb". */
void color_add_hex(struct buffer *out, color value);
/* As "rgb(r,g,b)", which is what other flame graph tools write and read. */
void color_add_rgb(struct buffer *out, color value);

static inline unsigned color_red(color value)
{
	return value >> 16 & 0xff;
}

static inline unsigned color_green(color value)
{
	return value >> 8 & 0xff;
}

static inline unsigned color_blue(color value)
{
	return value & 0xff;
}
