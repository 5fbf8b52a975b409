#include "causal/observations.h"

#include "causal/statistics.h"

#include <math.h>

#define NEIGHBOURS 3 /* baselines on each side */
/* Fewer say little, unless the experiment began and ended at visits. */
#define FEWEST_LOOSE_VISITS 5
#define MOST_QUEUED_SHARE 0.1

static bool is_disturbed(const struct experiment *experiment)
{
	return experiment->queued_ns > MOST_QUEUED_SHARE * experiment->elapsed_ns;
}

/* A program with more busy threads than processors is always disturbed, but less so while it is
 * being paused. So baselines and speed-ups must both have enough to spare. */
static void count_disturbed(struct observations *observations, const struct results *results,
			    name_id build)
{
	size_t all[2] = {0}, quiet[2] = {0};
	for (size_t i = 0; i < results->experiments.count; i++) {
		const struct experiment *experiment = &results->experiments.items[i];
		if (results->runs.items[experiment->run].build != build)
			continue;
		all[experiment->percent > 0]++;
		quiet[experiment->percent > 0] += !is_disturbed(experiment);
	}
	observations->experiment_count = all[0] + all[1];
	observations->disturbed_count = all[0] + all[1] - quiet[0] - quiet[1];
	observations->kept_disturbed = 3 * quiet[0] < all[0] || 3 * quiet[1] < all[1];
}

static void gather(struct observations *observations, const struct results *results, name_id build)
{
	for (size_t i = 0; i < results->measurements.count; i++) {
		const struct measurement *measurement = &results->measurements.items[i];
		const struct experiment *experiment =
			&results->experiments.items[measurement->experiment];
		const struct run *run = &results->runs.items[experiment->run];
		if (run->build != build || experiment->duration_ns < 1 ||
		    measurement->visits < (measurement->aligned ? 1 : FEWEST_LOOSE_VISITS))
			continue;
		double period_ns = experiment->duration_ns / measurement->visits;
		struct observation observation = {
			.experiment = experiment,
			.measurement = measurement,
			.series = run->end_to_end ? ~(uint64_t)run->command : experiment->run,
			.period_ns = period_ns,
			.value_ns =
				period_ns * (measurement->is_latency ? measurement->in_flight : 1),
		};
		ARRAY_PUSH(&observations->list, observation);
	}
}

bool observation_same_point(const struct observation *a, const struct observation *b)
{
	return a->measurement->point == b->measurement->point &&
	       a->measurement->is_latency == b->measurement->is_latency;
}

static int compare_observations(const void *left, const void *right)
{
	const struct observation *a = left, *b = right;
	if (a->measurement->is_latency != b->measurement->is_latency)
		return a->measurement->is_latency ? 1 : -1;
	if (a->measurement->point != b->measurement->point)
		return a->measurement->point < b->measurement->point ? -1 : 1;
	if (a->series != b->series)
		return a->series < b->series ? -1 : 1;
	return (a->measurement > b->measurement) - (a->measurement < b->measurement);
}

/* `baselines` are the indexes of a series' baselines, of which `before` precede the observation. */
static void compare_one(struct observation *observation, const struct observation *series,
			const size_t *baselines, size_t count, size_t before)
{
	double values[2 * NEIGHBOURS + 1], periods[2 * NEIGHBOURS + 1];
	size_t taken = 0;
	size_t end = before + NEIGHBOURS + (observation->experiment->percent == 0);
	for (size_t i = before > NEIGHBOURS ? before - NEIGHBOURS : 0; i < count && i < end; i++) {
		const struct observation *baseline = &series[baselines[i]];
		if (baseline == observation)
			continue;
		values[taken] = baseline->value_ns;
		periods[taken++] = baseline->period_ns;
	}
	double value_ns = taken ? statistics_median(values, taken) : 0;
	observation->has_baseline = value_ns >= 1e-3;
	if (!observation->has_baseline)
		return;
	observation->gain = 1 - observation->value_ns / value_ns;
	observation->baseline_period_ns = statistics_median(periods, taken);
}

static void compare_series(struct observation *series, size_t count, bool with_disturbed)
{
	size_t *baselines = mem_alloc(count, sizeof *baselines);
	size_t baseline_count = 0, before = 0;
	for (size_t i = 0; i < count; i++)
		if (!series[i].experiment->percent &&
		    (with_disturbed || !is_disturbed(series[i].experiment)))
			baselines[baseline_count++] = i;
	for (size_t i = 0; i < count; i++) {
		compare_one(&series[i], series, baselines, baseline_count, before);
		before += before < baseline_count && baselines[before] == i;
	}
	free(baselines);
}

static void compare_all(struct observations *observations)
{
	struct observation *list = observations->list.items;
	size_t count = observations->list.count;
	mem_sort(list, count, sizeof *list, compare_observations);
	for (size_t start = 0, end = 0; start < count; start = end) {
		while (end < count && observation_same_point(&list[start], &list[end]) &&
		       list[start].series == list[end].series)
			end++;
		compare_series(list + start, end - start, observations->kept_disturbed);
	}
}

/* Pauses lengthen a run by as much as its visits came slower than in the baselines. */
static void find_undisturbed_times(struct observations *observations, const struct results *results)
{
	double *times_ns = mem_alloc(results->runs.count, sizeof *times_ns);
	bool *counted = mem_zalloc(results->experiments.count, sizeof *counted);
	for (size_t i = 0; i < results->runs.count; i++)
		times_ns[i] = results->runs.items[i].elapsed_ns;
	for (size_t i = 0; i < observations->list.count; i++) {
		const struct observation *observation = &observations->list.items[i];
		const struct experiment *experiment = observation->experiment;
		if (!observation->has_baseline || !experiment->percent ||
		    experiment->elapsed_ns < 1 || counted[observation->measurement->experiment])
			continue;
		counted[observation->measurement->experiment] = true;
		double usual_ns =
			observation->measurement->visits * observation->baseline_period_ns;
		times_ns[experiment->run] -= (experiment->elapsed_ns + experiment->warm_up_ns) *
					     (1 - usual_ns / experiment->elapsed_ns);
	}
	for (size_t i = 0; i < results->runs.count; i++)
		if (results->runs.items[i].elapsed_ns == 0 || times_ns[i] < 0)
			times_ns[i] = 0;
	free(counted);
	observations->undisturbed_ns = times_ns;
}

static void drop_disturbed(struct observations *observations)
{
	struct observation *list = observations->list.items;
	size_t kept = 0;
	for (size_t i = 0; i < observations->list.count; i++)
		if (!is_disturbed(list[i].experiment))
			list[kept++] = list[i];
	observations->list.count = kept;
}

void observations_init(struct observations *observations, const struct results *results,
		       name_id build)
{
	*observations = (struct observations){0};
	count_disturbed(observations, results, build);
	gather(observations, results, build);
	compare_all(observations);
	find_undisturbed_times(observations, results);
	if (!observations->kept_disturbed)
		drop_disturbed(observations);
}

void observations_release(struct observations *observations)
{
	free(observations->list.items);
	free(observations->undisturbed_ns);
}
