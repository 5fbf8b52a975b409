/* Where each frame goes. viewer/layout.js places frames by the same rules. */
#pragma once

#include "collapse/compare/noise.h"
#include "core/profile/tree.h"

/* A frame with more of its caller's weight than this only passes that on. */
#define LAYOUT_NEARLY_ALL 0.97

enum box_kind {
	BOX_FRAME,
	BOX_ROOT,  /* below all stacks, those of one thread, or those that vanished */
	BOX_CROWD, /* neighbours that are each too thin to draw */
	BOX_PAUSE, /* in a flame chart, the time between two samples of a thread */
};

struct box {
	double x, width; /* in pixels */
	double weight;
	uint32_t row;	 /* 0 is the root's */
	node_id node;	 /* of a crowd, its widest frame */
	uint32_t number; /* how many frames a crowd holds; a root's thread, or 0 */
	uint8_t kind;	 /* enum box_kind */
	bool narrows;	 /* it weighs noticeably less than its caller */
	bool vanished;	 /* only the side that does not give the widths has its stacks */
};

struct layout {
	/* Set these, and the rest to zero. */
	double width, min_width;      /* in pixels */
	bool crowds, pauses;	      /* whether there are boxes of these kinds */
	bool earlier_widths;	      /* in a differential graph */
	const struct change *changes; /* by node, for such a graph */

	ARRAY(struct box) boxes; /* callers come first */
	uint32_t rows;
	uint32_t rows_cut;  /* by layout_cut_towers() */
	double divider_x;   /* to the left of the vanished stacks; 0 if there are none */
	double duration_ns; /* of the full width, in a flame chart that has a clock */

	/* Private. */
	struct box crowd;
	double widest_in_crowd;
	ARRAY(double) last_weights; /* by row */
};

/* Merged stacks, with `full_weight` across the width. The stacks that only the other side of a
 * differential profile has stand to the right, to the same scale, unless they are within the noise.
 */
void layout_graph(struct layout *layout, const struct tree *tree, double full_weight);
/* The timeline, with a lane for each thread. */
void layout_chart(struct layout *layout, const struct tree *tree);
/* Leaves out the top of a graph if that is tall and nearly empty. */
void layout_cut_towers(struct layout *layout);

void layout_release(struct layout *layout);

/* For layout_chart(). Offer boxes in preorder, and no descendants of one that is refused. */
bool layout_offer(struct layout *layout, struct box box);
void layout_end_crowd(struct layout *layout);
