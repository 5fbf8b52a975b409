/* Decides whether a comparison shows a regression, for CI. */
#pragma once

#include "collapse/compare/findings.h"

/* A function is judged if it has this much of the later profile. */
#define GATE_LEAST_SHARE 0.05

struct gate_failure {
	char *function; /* NULL for the total */
	struct change change;
};

struct gate {
	double limit; /* 0.1 for 10% */
	ARRAY(struct gate_failure) failures;
};

/* Lists what has grown by more than the limit even at the low end of its margin. False if the two
 * sides measure different things. Call origin_infer() and changes_prepare() first. */
bool gate_judge(struct gate *gate, const struct profile *profile, struct error *err);
void gate_release(struct gate *gate);
