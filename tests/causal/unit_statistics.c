#include "causal/statistics.h"
#include "core/base/hash.h"
#include "tests/kit/check.h"

#include <math.h>

#define TRIES 2000
#define BASELINES 12

/* Near enough to a unit normal, and the same on every run. */
static double next_normal(void)
{
	static uint64_t counter;
	double sum = -6;
	for (int i = 0; i < 12; i++)
		sum += (double)(hash_u64(hash_u64(counter++)) >> 11) / 0x1p53;
	return sum;
}

static void test_coverage(size_t count)
{
	unsigned covered = 0;
	for (unsigned try = 0; try < TRIES; try++) {
		double baselines[BASELINES], values[64];
		for (size_t i = 0; i < BASELINES; i++)
			baselines[i] = next_normal();
		struct summary noise = statistics_summarise(baselines, BASELINES);
		for (size_t i = 0; i < count; i++)
			values[i] = next_normal() - noise.centre;
		struct summary sample = statistics_summarise(values, count);
		covered += fabs(sample.centre) <= statistics_margin(sample, noise);
	}
	if (!CHECK(covered >= 0.92 * TRIES && covered <= 0.99 * TRIES))
		fprintf(stderr, "  with %zu values: %u of %u\n", count, covered, TRIES);
}

int main(void)
{
	CHECK(statistics_median((double[]){9, 1, 4}, 3) == 4);
	CHECK(statistics_median((double[]){9, 1, 4, 2}, 4) == 3);
	CHECK(statistics_summarise((double[]){3, -500, 1, 900}, 4).centre == 2);

	struct summary one = statistics_summarise((double[]){7}, 1);
	CHECK(one.centre == 7 && isnan(statistics_margin(one, one)));
	CHECK(isnan(statistics_margin(one, statistics_summarise(NULL, 0))));

	for (size_t count = 1; count <= 64; count *= 2)
		test_coverage(count);
	return check_result();
}
