/* The colour of each frame, and the legend that explains it. */
#pragma once

#include "flamegraph/picture/layout.h"
#include "flamegraph/picture/render.h"

enum color_scheme {
	SCHEME_NAME,
	SCHEME_ORIGIN, /* by name too, but with a meaning */
	SCHEME_CHANGE,
	SCHEME_WIDTH,
};

#define COLOR_ROOT 0xd9dde3u
#define COLOR_NEUTRAL 0xeceae6u /* of a frame that did not change, or has no width */

struct legend_entry {
	const char *label;
	color color;
};

struct coloring {
	enum color_scheme scheme;
	/* The profile has both the user's code and other code, so the difference is worth showing.
	 */
	bool tells_own_code;
	color more, less; /* the ends of the scale of SCHEME_CHANGE; `more` also of SCHEME_WIDTH */
	struct legend_entry legend[ORIGIN_COUNT];
	size_t legend_count;
	color *of_name; /* the palette's colours, whatever the scheme */
};

void coloring_init(struct coloring *coloring, const struct profile *profile,
		   const struct render_options *options);
void coloring_release(struct coloring *coloring);

/* viewer/colors.js does the same. */
color coloring_of_box(const struct coloring *coloring, const struct tree *tree,
		      const struct layout *layout, const struct box *box);

/* As the legend says it; NULL for frames that are nobody's code. */
const char *coloring_origin_label(enum origin origin);
