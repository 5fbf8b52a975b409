#include "collapse/compare/drift.h"

#include "collapse/analysis/functions.h"
#include "collapse/compare/noise.h"

#include <math.h>

/* Smaller functions speak together, as one. */
#define WITNESS_SHARE 0.02
#define LEAST_YARDSTICK_SHARE 0.25
/* A witness disagrees when it is off by this many margins. */
#define DISAGREEMENT 1.2
/* The machine is blamed for this much, or for so many deviations between runs if that is more. */
#define USUAL_DRIFT 0.2
#define DRIFT_DEVIATIONS 3

/* A weight in each run: the earlier side's, and then the later side's. */
struct witness {
	double *runs;
	double ratio; /* after over before */
	struct span name;
};

struct jury {
	struct profile *profile;
	uint32_t run_counts[2], run_count;
	ARRAY(struct witness) witnesses;
	double *weights; /* holds all their runs */
	double *sum, *paces;
};

static const double *side_of(const struct jury *jury, const double *runs, enum side side)
{
	return side == SIDE_BEFORE ? runs : runs + jury->run_counts[SIDE_BEFORE];
}

static double mean_of(const struct jury *jury, const double *runs, enum side side)
{
	double sum = 0;
	for (uint32_t i = 0; i < jury->run_counts[side]; i++)
		sum += side_of(jury, runs, side)[i];
	return sum / jury->run_counts[side];
}

static double ratio_of(const struct jury *jury, const double *runs)
{
	return mean_of(jury, runs, SIDE_AFTER) / mean_of(jury, runs, SIDE_BEFORE);
}

/* `yardstick` may be NULL. */
static struct estimate estimate_of(const struct jury *jury, const double *runs,
				   const double *yardstick, enum side side)
{
	struct estimate estimate = {mean_of(jury, runs, side)};
	double scale = yardstick ? estimate.mean / mean_of(jury, yardstick, side) : 0;
	for (uint32_t i = 0; i < jury->run_counts[side]; i++) {
		double expected =
			yardstick ? scale * side_of(jury, yardstick, side)[i] : estimate.mean;
		estimate.scatter += pow(side_of(jury, runs, side)[i] - expected, 2);
	}
	return estimate;
}

static struct change judge(const struct jury *jury, const double *runs, const double *yardstick)
{
	struct comparison comparison = jury->profile->comparison;
	comparison.drift = yardstick ? ratio_of(jury, yardstick) : 1;
	const struct estimate sides[] = {estimate_of(jury, runs, yardstick, SIDE_BEFORE),
					 estimate_of(jury, runs, yardstick, SIDE_AFTER)};
	struct change change =
		noise_judge(&comparison, sides, (double[]){sides[0].mean, sides[1].mean});
	/* Without a spread, the yardstick's own sampling noise is not in the margin yet. */
	if (yardstick && !noise_has_runs(&comparison))
		change.margin *= sqrt(1 + change.before / mean_of(jury, yardstick, SIDE_BEFORE));
	return change;
}

/* Of all witnesses but one, which may be none of them. Valid until the next call. */
static const double *sum_without(struct jury *jury, size_t left_out)
{
	memset(jury->sum, 0, jury->run_count * sizeof *jury->sum);
	for (size_t i = 0; i < jury->witnesses.count; i++)
		for (uint32_t run = 0; i != left_out && run < jury->run_count; run++)
			jury->sum[run] += jury->witnesses.items[i].runs[run];
	return jury->sum;
}

/* `places` gives each node's witness. */
static void add_cells(struct jury *jury, const uint32_t *places, size_t count)
{
	const struct profile *profile = jury->profile;
	jury->weights = mem_zalloc(count * jury->run_count, sizeof *jury->weights);
	for (size_t i = 0; i < profile->buckets.cells.count; i++) {
		const struct cell *cell = &profile->buckets.cells.items[i];
		const struct labels *labels = &profile->labels.items[cell->labels];
		size_t run =
			labels->run - 1 + (labels->earlier ? 0 : jury->run_counts[SIDE_BEFORE]);
		jury->weights[(places ? places[cell->node] * (size_t)jury->run_count : 0) + run] +=
			weight_to_double(cell->weight) * jury->run_counts[!labels->earlier];
	}
}

static int compare_witnesses(const void *left, const void *right)
{
	const struct witness *a = left, *b = right;
	return a->ratio != b->ratio ? a->ratio < b->ratio ? -1 : 1 : span_compare(a->name, b->name);
}

/* They are in the order of their ratios. */
static void call_witnesses(struct jury *jury, const struct functions *functions)
{
	const struct profile *profile = jury->profile;
	double *shares = mem_zalloc(names_count(functions->names), sizeof *shares);
	for (node_id node = 1; node < profile->nodes.count; node++) {
		const struct profile_node *entry = &profile->nodes.items[node];
		shares[functions->of_frame[entry->name]] +=
			(weight_to_double(entry->self) / weight_to_double(profile->total) +
			 weight_to_double(profile_before(profile, node)) /
				 weight_to_double(profile->total_before)) /
			2;
	}
	ARRAY_PUSH(&jury->witnesses, (struct witness){.name = SPAN("")});
	uint32_t *of_function = mem_zalloc(names_count(functions->names), sizeof *of_function);
	for (name_id function = 0; function < names_count(functions->names); function++) {
		if (shares[function] < WITNESS_SHARE)
			continue;
		of_function[function] = (uint32_t)jury->witnesses.count;
		ARRAY_PUSH(&jury->witnesses,
			   (struct witness){.name = names_text(functions->names, function)});
	}
	uint32_t *places = mem_zalloc(profile->nodes.count, sizeof *places);
	for (node_id node = 1; node < profile->nodes.count; node++)
		places[node] = of_function[functions->of_frame[profile->nodes.items[node].name]];
	add_cells(jury, places, jury->witnesses.count);

	size_t kept = 0;
	for (size_t i = 0; i < jury->witnesses.count; i++) {
		struct witness witness = jury->witnesses.items[i];
		witness.runs = jury->weights + i * jury->run_count;
		double before = mean_of(jury, witness.runs, SIDE_BEFORE);
		if (before < WITNESS_SHARE / 2 * weight_to_double(profile->total_before))
			continue;
		witness.ratio = ratio_of(jury, witness.runs);
		if (witness.ratio > 0)
			jury->witnesses.items[kept++] = witness;
	}
	jury->witnesses.count = kept;
	mem_sort(jury->witnesses.items, kept, sizeof *jury->witnesses.items, compare_witnesses);
	free(places);
	free(of_function);
	free(shares);
}

/* Of those that disagree with the rest, the one that is farthest from the median. */
static bool dismiss_one(struct jury *jury)
{
	struct witness *witnesses = jury->witnesses.items;
	size_t count = jury->witnesses.count, worst = count;
	double median = fmin(fmax(1, witnesses[(count - 1) / 2].ratio), witnesses[count / 2].ratio);
	double farthest = -1;
	for (size_t i = 0; i < count; i++) {
		double distance = fabs(log(witnesses[i].ratio / median));
		struct change change = judge(jury, witnesses[i].runs, sum_without(jury, i));
		if (fabs(change.relative) > DISAGREEMENT * change.margin && distance > farthest) {
			farthest = distance;
			worst = i;
		}
	}
	if (worst == count)
		return false;
	memmove(witnesses + worst, witnesses + worst + 1, (count - worst - 1) * sizeof *witnesses);
	jury->witnesses.count--;
	return true;
}

/* The variance between runs, as a part of the squared mean; and what sampling alone would give. */
static void measure_spread(const struct jury *jury, const double *runs, double *found,
			   double *sampled)
{
	*found = *sampled = 0;
	for (enum side side = SIDE_BEFORE; side <= SIDE_AFTER && jury->run_count > 2; side++) {
		struct estimate estimate = estimate_of(jury, runs, NULL, side);
		*found += estimate.scatter / pow(estimate.mean, 2) / (jury->run_count - 2);
		*sampled += jury->profile->comparison.sides[side].quantum / estimate.mean / 2;
	}
}

static bool has_moved(struct change change)
{
	return fabs(change.relative) > change.margin;
}

static bool blames_machine(struct jury *jury)
{
	struct change all = judge(jury, sum_without(jury, SIZE_MAX), NULL);
	if (all.before < LEAST_YARDSTICK_SHARE * weight_to_double(jury->profile->total_before))
		return false;
	double found, sampled;
	measure_spread(jury, jury->sum, &found, &sampled);
	if (!has_moved(all))
		return found > 2 * sampled;
	if (jury->witnesses.count < 2 ||
	    fabs(log1p(all.relative)) > log1p(fmax(USUAL_DRIFT, DRIFT_DEVIATIONS * sqrt(found))))
		return false;
	size_t heaviest = 0;
	for (size_t i = 1; i < jury->witnesses.count; i++)
		if (mean_of(jury, jury->witnesses.items[i].runs, SIDE_BEFORE) >
		    mean_of(jury, jury->witnesses.items[heaviest].runs, SIDE_BEFORE))
			heaviest = i;
	/* The others must be nearer to that move than to none. */
	return (ratio_of(jury, sum_without(jury, heaviest)) - 1) / all.relative > 0.5;
}

static void set_paces(struct jury *jury, const double *yardstick)
{
	for (enum side side = SIDE_BEFORE; side <= SIDE_AFTER; side++) {
		double mean = mean_of(jury, yardstick, side);
		for (uint32_t i = 0; i < jury->run_counts[side]; i++)
			jury->paces[i] = mean > 0 ? side_of(jury, yardstick, side)[i] / mean : 1;
		profile_set_paces(jury->profile, side, jury->paces);
	}
}

static struct jury jury_for(struct profile *profile)
{
	struct jury jury = {.profile = profile};
	for (enum side side = SIDE_BEFORE; side <= SIDE_AFTER; side++)
		jury.run_count += jury.run_counts[side] = profile->comparison.sides[side].run_count;
	jury.sum = mem_alloc(jury.run_count, sizeof *jury.sum);
	jury.paces = mem_alloc(jury.run_count, sizeof *jury.paces);
	return jury;
}

static void jury_release(struct jury *jury)
{
	free(jury->witnesses.items);
	free(jury->weights);
	free(jury->sum);
	free(jury->paces);
}

void drift_estimate(struct profile *profile)
{
	if (!noise_is_known(&profile->comparison))
		return;
	struct jury jury = jury_for(profile);
	struct functions functions;
	functions_init(&functions, profile);
	call_witnesses(&jury, &functions);
	if (jury.witnesses.count >= 2) {
		while (jury.witnesses.count > 1 && dismiss_one(&jury))
			continue;
		if (blames_machine(&jury)) {
			set_paces(&jury, sum_without(&jury, SIZE_MAX));
			profile->comparison.drift = ratio_of(&jury, jury.sum);
		}
	}
	functions_release(&functions);
	jury_release(&jury);
}

void drift_follow_totals(struct profile *profile)
{
	struct jury jury = jury_for(profile);
	add_cells(&jury, NULL, 1);
	set_paces(&jury, jury.weights);
	jury_release(&jury);
}
