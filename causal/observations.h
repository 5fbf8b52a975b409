/* Compares each experiment with the baselines nearest to it in time, so that neither the phases of
 * a program nor a machine's drift pass for a gain. */
#pragma once

#include "causal/results.h"

struct observation {
	const struct experiment *experiment;
	const struct measurement *measurement;
	uint64_t series; /* only observations of one series can be compared */
	double period_ns;
	double value_ns; /* the period or the latency: what should shrink */
	double baseline_period_ns;
	double gain; /* for a baseline, its distance from the others */
	bool has_baseline;
};

struct observations {
	/* By point, and in the order of the file within each. They borrow the results. */
	ARRAY(struct observation) list;
	/* By run: how long it would have taken without experiments; 0 if that is unknown. */
	double *undisturbed_ns;
	size_t experiment_count;
	size_t disturbed_count; /* experiments in which threads queued for a processor */
	bool kept_disturbed;	/* since too few others remained */
};

/* Takes the runs of one build, which may be NAME_NONE. */
void observations_init(struct observations *observations, const struct results *results,
		       name_id build);
void observations_release(struct observations *observations);

bool observation_same_point(const struct observation *a, const struct observation *b);
