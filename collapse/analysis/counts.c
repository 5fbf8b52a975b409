#include "collapse/analysis/counts.h"

#include <math.h>

/* Most stacks of a real profile have a few samples, however long it is. */
#define IMPLAUSIBLE_SAMPLES 10000
/* With fewer stacks, a common divisor may be chance. */
#define TELLING_STACKS 8
/* The heap's sampler counts every block from about this size, so those are free of noise. It gives
 * small blocks a larger weight only where a stack has many samples. */
#define CERTAIN_BYTES 16384
#define MANY_SAMPLES 30

struct survey {
	size_t stacks, heavy_stacks;
	uint64_t divisor; /* of all the weights; it is not looked for if it starts at 1 */
};

static void add_to_survey(struct survey *survey, struct weight weight)
{
	survey->stacks += !weight_is_zero(weight);
	survey->heavy_stacks += weight.whole >= IMPLAUSIBLE_SAMPLES;
	for (uint64_t rest = weight.fraction ? 1 : weight.whole; survey->divisor != 1 && rest;) {
		uint64_t next = survey->divisor % rest;
		survey->divisor = rest;
		rest = next;
	}
}

static struct survey survey_of(const struct profile *profile, bool with_divisor)
{
	struct survey survey = {.divisor = !with_divisor};
	for (node_id node = 0; node < profile->nodes.count; node++)
		add_to_survey(&survey, profile->nodes.items[node].self);
	for (node_id node = 0; profile->differential && node < profile->nodes.count; node++)
		add_to_survey(&survey, profile_before(profile, node));
	return survey;
}

bool counts_are_not_samples(const struct profile *profile)
{
	if (profile_states_unit(profile) || profile->total.whole < IMPLAUSIBLE_SAMPLES)
		return false;
	struct survey survey = survey_of(profile, false);
	return 2 * survey.heavy_stacks > survey.stacks;
}

const char *counts_noun(const struct profile *profile)
{
	return counts_are_not_samples(profile) ? "counts" : NULL;
}

static double quantum_of_cells(const struct profile *profile)
{
	double sum = 0, squares = 0;
	for (size_t i = 0; i < profile->buckets.cells.count; i++) {
		const struct cell *cell = &profile->buckets.cells.items[i];
		if (!cell->count)
			return 0;
		double weight = weight_to_double(cell->weight), each = weight / cell->count;
		if (profile->unit == UNIT_BYTES && cell->count < MANY_SAMPLES)
			each = fmin(each, CERTAIN_BYTES);
		sum += weight;
		squares += weight * each;
	}
	return sum > 0 ? squares / sum : 0;
}

double counts_quantum(const struct profile *profile)
{
	double quantum = profile->differential ? 0 : quantum_of_cells(profile);
	if (quantum > 0)
		return quantum;
	if (profile->sample_count)
		return weight_to_double(profile->total) / (double)profile->sample_count;
	if (profile->unit == UNIT_SAMPLES && !counts_are_not_samples(profile))
		return 1;
	struct survey survey = survey_of(profile, true);
	bool has_period = survey.stacks >= TELLING_STACKS && profile->unit != UNIT_BYTES &&
			  survey.divisor >= IMPLAUSIBLE_SAMPLES;
	return has_period ? (double)survey.divisor : 0;
}
