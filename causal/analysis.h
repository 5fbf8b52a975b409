/* From experiments to speed-up curves, ranked. A gain is the share of time saved: 0.25 means that
 * a visit takes a quarter less time, or that latency falls by a quarter. */
#pragma once

#include "causal/results.h"

#define HEADLINE_PERCENT 50u

struct estimate {
	unsigned percent;
	size_t experiment_count;
	double gain;
	double margin; /* of the 95% confidence interval; NAN if there is no telling */
};

struct curve {
	const char *name;
	const char *where; /* NULL if unknown */
	double cpu_share;  /* of all processor time; NAN if unknown */
	/* The share of the run that is like the phase in which the code was tested. The estimates
	 * have been multiplied by it. */
	double phase;
	ARRAY(struct estimate) estimates; /* by rising speed-up; never empty */
	struct estimate headline;	  /* the one nearest to HEADLINE_PERCENT */
};

struct point_result {
	const char *name;
	bool is_latency;
	double baseline_ns;	    /* the usual time between visits, or latency */
	ARRAY(struct curve) curves; /* clear gains first, then by gain; never empty */
};

struct analysis {
	const char *command; /* NULL if unknown */
	size_t run_count, experiment_count;
	ARRAY(struct point_result) points;
	/* Why the result is empty or unsure, a sentence or two each. */
	ARRAY(char *) notes;
};

/* Uses the runs of the same build as the last. Borrows names from the results. */
struct analysis *analysis_new(const struct results *results);
void analysis_free(struct analysis *analysis);

/* Whether the interval leaves out zero. */
bool estimate_is_clear(const struct estimate *estimate);
/* Whether making the code faster is known to help. */
bool curve_gains(const struct curve *curve);
