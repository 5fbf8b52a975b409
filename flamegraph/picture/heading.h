/* What is said above the graph. The viewer works out the same for any selection. */
#pragma once

#include "collapse/analysis/waits.h"
#include "collapse/compare/findings.h"
#include "flamegraph/picture/coloring.h"

#define HEADING_MAX_LEADERS 5

/* One of the functions that the heading names. */
struct leader {
	const char *name;
	char figure[48]; /* "29.1%", "12.0 MiB", or "+30%" for a change */
	char split[64];	 /* "2.0% running, 27.1% waiting", "±4% · 1.00 s → 1.30 s", or empty */
	double bar;	 /* against the first leader, from 0 to 1 */
	double waiting_bar; /* the part of that */
	color color;
};

struct heading {
	const char *title;
	const char *facts;		      /* the command, the duration, the sample count */
	const char *caption, *caption_detail; /* what the leaders are */
	const char *calm, *calm_detail;	      /* what a comparison without leaders says; or NULL */
	struct leader leaders[HEADING_MAX_LEADERS];
	size_t leader_count;
	struct ranking ranking; /* that the leaders come from */
	struct waits waits;

	/* Private. */
	struct buffer facts_text, calm_text;
};

/* Shares are of `full_weight`. */
void heading_init(struct heading *heading, const struct profile *profile,
		  const struct coloring *coloring, const struct render_options *options,
		  double full_weight);
void heading_release(struct heading *heading);

/* What follows an amount, such as " of CPU time". It may be nothing. */
void heading_add_measure(struct buffer *out, const struct profile *profile,
			 const struct render_options *options);
/* Memory is told in bytes, since a share does not say whether it matters. */
bool heading_prefers_amounts(const struct profile *profile, const struct render_options *options);
/* A weight in the profile's unit, after --factor and --countname. */
void heading_add_amount(struct buffer *out, const struct profile *profile,
			const struct render_options *options, double weight);
