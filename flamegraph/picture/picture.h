/* The still picture, which is the same in every format. */
#pragma once

#include "flamegraph/picture/heading.h"
#include "flamegraph/picture/painter.h"

#define PICTURE_MARGIN 16

struct theme {
	struct gradient background;
	color ink, faint_ink, warning_ink, line;
};

struct picture {
	const struct render_options *options;
	struct profile *profile;
	struct profile *reversed; /* or NULL */
	struct tree tree;	  /* as it is drawn */
	double full_weight;
	struct change *changes; /* by node of that tree, if it is differential */
	struct coloring coloring;
	struct heading heading;
	struct layout layout;
	struct theme theme;
	double width, height, row_height, graph_top;
	struct span source_json; /* from excerpts.h; set it after picture_init() */
};

/* Borrows the profile and the options, and calls origin_infer(). Call changes_prepare() first. */
void picture_init(struct picture *picture, struct profile *profile,
		  const struct render_options *options);
void picture_release(struct picture *picture);

/* What the stacks to the right of the divider are. */
static inline const char *picture_aside_label(const struct picture *picture)
{
	return picture->layout.earlier_widths ? "new" : "vanished";
}

/* The background is the caller's to paint. The first gives the height that it took. */
double picture_paint_heading(const struct picture *picture, struct painter *painter);
void picture_paint_frames(const struct picture *picture, struct painter *painter);

/* With one or two decimals, and far quicker than printf(). Negative values give zero. */
void picture_add_decimal(struct buffer *out, double value, unsigned decimals);
