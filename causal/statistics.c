#include "causal/statistics.h"

#include "core/base/memory.h"

#include <math.h>

/* How many values the noise counts for, at most, beside a sample's own. */
#define BORROWED_VALUES 3.0
/* The mean of the middle half of normal values has this much more variance than their mean. */
#define TRIMMING_COST 1.2

static int compare_doubles(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;
	return (a > b) - (a < b);
}

double statistics_median(double *values, size_t count)
{
	mem_sort(values, count, sizeof *values, compare_doubles);
	return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/* The distance between two order statistics, over what it is for a unit normal. The divisors for
 * small samples are the expected ranges; beyond them the outer sixths are left out. */
static double spread_of(const double *sorted, size_t count)
{
	static const double expected_range[] = {0, 0, 1.13, 1.69, 2.06, 2.33};
	if (count < 2)
		return 0;
	if (count < COUNT_OF(expected_range))
		return (sorted[count - 1] - sorted[0]) / expected_range[count];
	size_t cut = count / 6;
	double p = ((double)(count - cut) - 0.375) / ((double)count + 0.25);
	double normal_quantile = 4.91 * (pow(p, 0.14) - pow(1 - p, 0.14));
	return (sorted[count - 1 - cut] - sorted[cut]) / (2 * normal_quantile);
}

struct summary statistics_summarise(double *values, size_t count)
{
	mem_sort(values, count, sizeof *values, compare_doubles);
	struct summary summary = {.count = count, .spread = spread_of(values, count)};
	size_t cut = (count + 1) / 4;
	for (size_t i = cut; i < count - cut; i++)
		summary.centre += values[i] / (double)(count - 2 * cut);
	return summary;
}

/* Student's t for 95%, to within 3%. */
static double student(double freedom)
{
	return 1.96 + 2.37 / freedom + 2.8 / pow(freedom, 2) + 5.6 / pow(freedom, 4);
}

double statistics_margin(struct summary sample, struct summary noise)
{
	double own = (double)sample.count - 1;
	double noise_freedom = fmax((double)noise.count - 1, 0);
	double borrowed = fmin(noise_freedom, BORROWED_VALUES);
	if (own + borrowed < 1)
		return NAN;
	double noise_variance = noise.spread * noise.spread;
	double variance = (own * sample.spread * sample.spread + borrowed * noise_variance) /
			  (own + borrowed);
	double of_centre = variance / (double)sample.count;
	if (noise.count)
		of_centre += noise_variance / (double)noise.count;
	return student(own + fmin(noise_freedom, 2 * BORROWED_VALUES)) *
	       sqrt(TRIMMING_COST * of_centre);
}
