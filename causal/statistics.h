/* Estimates that a few wild values do not spoil. Each function sorts its values. */
#pragma once

#include <stddef.h>

/* `count` is not 0. */
double statistics_median(double *values, size_t count);

struct summary {
	size_t count;
	double centre; /* the mean of the middle half */
	double spread; /* a standard deviation; 0 for fewer than two values */
};

struct summary statistics_summarise(double *values, size_t count);

/* Half the width of the 95% confidence interval of a sample's centre, when its values are relative
 * to baselines that scatter as `noise` does. A small sample borrows its spread from the noise.
 * NAN if neither has two values. */
double statistics_margin(struct summary sample, struct summary noise);
