/* What is said above the graph, in the picture and in the viewer alike. */
#pragma once

#include "collapse/analysis/ranking.h"
#include "flamegraph/picture/coloring.h"

#define HEADING_MAX_LEADERS 5

/* One of the functions that the heading names. */
struct leader {
	const char *name;
	char figure[48]; /* "29.1%", or "+4.0%" for a change */
	double bar;	 /* against the first leader, from 0 to 1 */
	color color;
};

struct heading {
	const char *title;
	const char *facts;		      /* the command, the duration, the sample count */
	const char *caption, *caption_detail; /* what the leaders are */
	struct leader leaders[HEADING_MAX_LEADERS];
	size_t leader_count;
	struct ranking ranking; /* that the leaders come from */

	/* Private. */
	struct buffer facts_text;
};

/* Shares are of `full_weight`. */
void heading_init(struct heading *heading, const struct profile *profile,
		  const struct coloring *coloring, const struct render_options *options,
		  double full_weight);
void heading_release(struct heading *heading);

/* A weight in the profile's unit, after --factor and --countname. */
void heading_add_amount(struct buffer *out, const struct profile *profile,
			const struct render_options *options, double weight);
