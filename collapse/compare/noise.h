/* Tells a change from noise. viewer/noise.js does the same, and docs/comparing.md has the method.
 */
#pragma once

#include "core/profile/profile.h"

/* How the weight of something differs between the sides of a comparison. */
struct change {
	double before, after; /* for one run, as the profile has them */
	/* 0.3 for 30% more, after allowing for the machine. Infinite for something new. */
	double relative;
	/* Half the 95% confidence interval of that. NAN if there is nothing to judge by. */
	double margin;
	double least_shown; /* the smallest such change that would stand out; or NAN */
	bool stands_out;    /* from the noise, even among all else that is compared */
};

/* One side's weight, with the sum of squares by which its runs differ from what their pace leads
 * one to expect. */
struct estimate {
	double mean, scatter;
};

/* `wholes` holds both sides' totals. The smaller a part is, the more there are like it, and so the
 * more it takes to stand out. */
struct change noise_judge(const struct comparison *comparison, const struct estimate sides[2],
			  const double wholes[2]);

/* Whether there is anything to judge by. */
bool noise_is_known(const struct comparison *comparison);
/* Whether margins come from the spread between runs. */
bool noise_has_runs(const struct comparison *comparison);

/* "+31%", "-99.8%", "12x", "new" or "gone"; and "±4%", or nothing. */
void change_add_figure(struct buffer *out, struct change change);
void change_add_margin(struct buffer *out, struct change change);
/* Both. */
void change_add_whole(struct buffer *out, struct change change);
