/* What a differential profile knows about its two sides, beyond their weights. */
#pragma once

#include "core/profile/weight.h"

enum side {
	SIDE_BEFORE,
	SIDE_AFTER,
};

/* A side's weights are the mean of its runs. If it has several, the cells tell them apart. */
struct comparison_side {
	uint32_t run_count;
	double quantum; /* what one sample weighs; 0 if that is unknown */
	/* For each run, how slow the machine was against the side's mean; NULL for all ones. */
	const double *paces;
	enum weight_unit unit;
	const char *event;
};

/* All zeros if nothing is known. */
struct comparison {
	struct comparison_side sides[2];
	double drift; /* how slow the machine was afterwards, against before */
	bool normalized;
	double scale;	      /* what the earlier weights were multiplied by */
	bool measures_differ; /* such as CPU time and wall-clock time */
};
