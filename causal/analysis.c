#include "causal/analysis.h"

#include "causal/observations.h"
#include "causal/statistics.h"
#include "core/base/intmap.h"

#include <inttypes.h>
#include <math.h>

/* A phase correction nearer to 1 than this is the noise of sampling. */
#define WHOLE_RUN_PHASE 0.88
#define UNSURE_MARGIN 0.1
#define ENOUGH_EXPERIMENTS 3

struct analyser {
	const struct results *results;
	struct analysis *analysis;
	struct observations observations;
	struct intmap tallies; /* from a run and a location to an index */
	double *run_cpu_ns;
	double *scratch; /* room for a value from every observation */
	name_id build;
};

static const char *text_of(const struct analyser *analyser, name_id name)
{
	return name == NAME_NONE ? NULL : names_text(analyser->results->names, name).ptr;
}

static uint64_t tally_key(size_t run, name_id location)
{
	return (uint64_t)run << 32 | location;
}

/* coz gives no total, but counts each sample for one line only. */
static void index_tallies(struct analyser *analyser)
{
	const struct results *results = analyser->results;
	analyser->run_cpu_ns = mem_zalloc(results->runs.count, sizeof *analyser->run_cpu_ns);
	for (size_t i = 0; i < results->tallies.count; i++) {
		const struct tally *tally = &results->tallies.items[i];
		intmap_put(&analyser->tallies, tally_key(tally->run, tally->location), (uint32_t)i);
		analyser->run_cpu_ns[tally->run] += tally->cpu_ns;
	}
	for (size_t i = 0; i < results->runs.count; i++)
		if (results->runs.items[i].cpu_ns > 0)
			analyser->run_cpu_ns[i] = results->runs.items[i].cpu_ns;
}

/* Code is tested only while it runs, so the gain of code that belongs to one phase would be
 * overstated. It is scaled by how busy the code is in the whole run, over how busy it was in its
 * experiments. Both rates are for the program without pauses. `tests` are in order of run. */
static void weigh_curve(const struct analyser *analyser, struct curve *curve,
			const struct observation *tests, size_t count)
{
	const struct results *results = analyser->results;
	double own_ns = 0, all_ns = 0, run_own_ns = 0, run_ns = 0, test_own_ns = 0, test_ns = 0;
	for (size_t i = 0; i < count; i++) {
		const struct experiment *experiment = tests[i].experiment;
		size_t run = experiment->run;
		uint32_t index =
			intmap_get(&analyser->tallies, tally_key(run, experiment->selected));
		if (index == INTMAP_NONE)
			continue;
		bool is_first = i == 0 || tests[i - 1].experiment->run != run;
		double tally_ns = is_first ? results->tallies.items[index].cpu_ns : 0;
		own_ns += tally_ns;
		all_ns += is_first ? analyser->run_cpu_ns[run] : 0;
		if (results->runs.items[run].end_to_end ||
		    analyser->observations.undisturbed_ns[run] == 0)
			continue;
		run_own_ns += tally_ns;
		run_ns += is_first ? analyser->observations.undisturbed_ns[run] : 0;
		test_own_ns += experiment->selected_ns;
		test_ns += tests[i].measurement->visits * tests[i].baseline_period_ns;
	}
	curve->cpu_share = all_ns > 0 ? fmin(own_ns / all_ns, 1) : NAN;
	curve->phase = 1;
	if (run_ns > 0 && test_own_ns > 0 &&
	    run_own_ns / run_ns * test_ns < WHOLE_RUN_PHASE * test_own_ns)
		curve->phase = run_own_ns / run_ns * test_ns / test_own_ns;
}

static unsigned distance_to_headline(const struct estimate *estimate)
{
	return (unsigned)abs((int)estimate->percent - (int)HEADLINE_PERCENT);
}

static void add_estimates(const struct analyser *analyser, struct curve *curve,
			  const struct observation *tests, size_t count, struct summary noise)
{
	for (unsigned percent = 1; percent <= 100; percent++) {
		size_t found = 0;
		for (size_t i = 0; i < count; i++)
			if (tests[i].experiment->percent == percent)
				analyser->scratch[found++] = tests[i].gain;
		if (!found)
			continue;
		struct summary gains = statistics_summarise(analyser->scratch, found);
		struct estimate estimate = {percent, found, gains.centre * curve->phase,
					    statistics_margin(gains, noise) * curve->phase};
		if (!curve->estimates.count ||
		    distance_to_headline(&estimate) < distance_to_headline(&curve->headline))
			curve->headline = estimate;
		ARRAY_PUSH(&curve->estimates, estimate);
	}
}

/* An experiment in which the code never ran belongs to another phase. Returns the new count. */
static size_t drop_idle_tests(struct observation *tests, size_t count)
{
	size_t kept = 0;
	for (size_t i = 0; i < count; i++)
		if (tests[i].experiment->selected_ns > 0)
			tests[kept++] = tests[i];
	return kept;
}

static void add_curve(const struct analyser *analyser, struct point_result *point,
		      struct observation *tests, size_t count, struct summary noise)
{
	count = drop_idle_tests(tests, count);
	if (!count)
		return;
	struct curve curve = {
		.name = text_of(analyser, tests[0].experiment->selected),
		.where = text_of(analyser, tests[count - 1].experiment->where),
	};
	weigh_curve(analyser, &curve, tests, count);
	add_estimates(analyser, &curve, tests, count, noise);
	ARRAY_PUSH(&point->curves, curve);
}

static int compare_by_selected(const void *left, const void *right)
{
	const struct observation *a = left, *b = right;
	if (a->experiment->selected != b->experiment->selected)
		return a->experiment->selected < b->experiment->selected ? -1 : 1;
	return (a->measurement > b->measurement) - (a->measurement < b->measurement);
}

static int compare_curves(const void *left, const void *right)
{
	const struct curve *a = left, *b = right;
	if (curve_gains(a) != curve_gains(b))
		return curve_gains(a) ? -1 : 1;
	double slope_a = a->headline.gain / a->headline.percent;
	double slope_b = b->headline.gain / b->headline.percent;
	return slope_a != slope_b ? (slope_a < slope_b ? 1 : -1) : strcmp(a->name, b->name);
}

static double usual_value(const struct analyser *analyser, const struct observation *list,
			  size_t count)
{
	size_t found = 0;
	for (size_t i = 0; i < count; i++)
		if (!list[i].experiment->percent)
			analyser->scratch[found++] = list[i].value_ns;
	return found ? statistics_median(analyser->scratch, found) : 0;
}

static struct summary baseline_noise(const struct analyser *analyser,
				     const struct observation *list, size_t count)
{
	size_t found = 0;
	for (size_t i = 0; i < count; i++)
		if (!list[i].experiment->percent && list[i].has_baseline)
			analyser->scratch[found++] = list[i].gain;
	return statistics_summarise(analyser->scratch, found);
}

/* Reorders and overwrites `list`, the observations of one point. */
static void add_point(struct analyser *analyser, struct observation *list, size_t count)
{
	struct point_result point = {
		.name = text_of(analyser, list[0].measurement->point),
		.is_latency = list[0].measurement->is_latency,
		.baseline_ns = usual_value(analyser, list, count),
	};
	struct summary noise = baseline_noise(analyser, list, count);
	size_t tests = 0;
	for (size_t i = 0; i < count; i++)
		if (list[i].experiment->percent && list[i].has_baseline)
			list[tests++] = list[i];
	mem_sort(list, tests, sizeof *list, compare_by_selected);
	for (size_t start = 0, end = 0; start < tests; start = end) {
		while (end < tests &&
		       list[end].experiment->selected == list[start].experiment->selected)
			end++;
		add_curve(analyser, &point, list + start, end - start, noise);
	}
	mem_sort(point.curves.items, point.curves.count, sizeof(struct curve), compare_curves);
	if (point.curves.count)
		ARRAY_PUSH(&analyser->analysis->points, point);
}

static void add_points(struct analyser *analyser)
{
	struct observation *list = analyser->observations.list.items;
	size_t count = analyser->observations.list.count;
	for (size_t start = 0, end = 0; start < count; start = end) {
		while (end < count && observation_same_point(&list[start], &list[end]))
			end++;
		add_point(analyser, list + start, end - start);
	}
}

#define NOTE(analyser, ...) ARRAY_PUSH(&(analyser)->analysis->notes, mem_format(__VA_ARGS__))

/* The runs' own notes, once each. A run that measured nothing matters only if it is the last. */
static void copy_notes(struct analyser *analyser)
{
	const struct results *results = analyser->results;
	bool *said = mem_zalloc(names_count(results->names), sizeof *said);
	bool *matters = mem_zalloc(results->runs.count + 1, sizeof *matters);
	for (size_t i = 0; i < results->experiments.count; i++)
		matters[results->experiments.items[i].run] |=
			results->experiments.items[i].percent > 0;
	for (size_t i = 0; i < results->notes.count; i++) {
		struct run_note note = results->notes.items[i];
		if (results->runs.items[note.run].build != analyser->build || said[note.text] ||
		    ((note.passing || !matters[note.run]) && note.run != results->runs.count - 1))
			continue;
		said[note.text] = true;
		NOTE(analyser, "%s", text_of(analyser, note.text));
	}
	free(matters);
	free(said);
}

static void note_doubts(struct analyser *analyser)
{
	const struct analysis *analysis = analyser->analysis;
	const struct results *results = analyser->results;
	bool whole_runs =
		results->runs.count && results->runs.items[results->runs.count - 1].end_to_end;
	bool few = false, wide = false;
	for (size_t i = 0; i < analysis->points.count; i++) {
		const struct estimate *best = &analysis->points.items[i].curves.items[0].headline;
		few |= best->experiment_count < ENOUGH_EXPERIMENTS;
		wide |= !(best->margin <= UNSURE_MARGIN);
	}
	if (few || (!analysis->points.count && !analysis->notes.count))
		NOTE(analyser,
		     "The run was too short for a sure result: %zu experiment%s. %s, or run it "
		     "again, since runs add up.",
		     analysis->experiment_count, analysis->experiment_count == 1 ? "" : "s",
		     whole_runs ? "Raise --runs"
				: "Give the program more work, visit a progress point more often");
	else if (wide && !analyser->observations.kept_disturbed)
		NOTE(analyser, "The program's speed varies widely, so the result is unsure. Run it "
			       "again, since runs add up, or test fewer candidates with --only.");
}

static void add_notes(struct analyser *analyser)
{
	const struct results *results = analyser->results;
	const struct observations *observations = &analyser->observations;
	copy_notes(analyser);
	note_doubts(analyser);
	if (observations->kept_disturbed)
		NOTE(analyser,
		     "The machine was too busy: threads queued for a processor in %zu of %zu "
		     "experiments, so the gains may be off. Stop other work, and give the program "
		     "no more busy threads than there are processors.",
		     observations->disturbed_count, observations->experiment_count);
	else if (10 * observations->disturbed_count > observations->experiment_count)
		NOTE(analyser,
		     "%zu of %zu experiments were left out because the machine was busy during "
		     "them.",
		     observations->disturbed_count, observations->experiment_count);
	size_t other_runs = results->runs.count - analyser->analysis->run_count;
	if (other_runs)
		NOTE(analyser, "Left out: %zu earlier run%s of another program or build.",
		     other_runs, other_runs == 1 ? "" : "s");
	if (results->skipped_lines)
		NOTE(analyser, "Skipped: %" PRIu64 " damaged line%s of the profile.",
		     results->skipped_lines, results->skipped_lines == 1 ? "" : "s");
}

struct analysis *analysis_new(const struct results *results)
{
	struct analysis *analysis = mem_zalloc(1, sizeof *analysis);
	struct analyser analyser = {.results = results, .analysis = analysis, .build = NAME_NONE};
	if (results->runs.count) {
		const struct run *last = &results->runs.items[results->runs.count - 1];
		analyser.build = last->build;
		analysis->command = text_of(&analyser, last->command);
	}
	for (size_t i = 0; i < results->runs.count; i++)
		analysis->run_count += results->runs.items[i].build == analyser.build;
	observations_init(&analyser.observations, results, analyser.build);
	analysis->experiment_count = analyser.observations.experiment_count;
	analyser.scratch = mem_alloc(analyser.observations.list.count, sizeof *analyser.scratch);
	index_tallies(&analyser);
	add_points(&analyser);
	add_notes(&analyser);
	free(analyser.scratch);
	free(analyser.run_cpu_ns);
	intmap_release(&analyser.tallies);
	observations_release(&analyser.observations);
	return analysis;
}

void analysis_free(struct analysis *analysis)
{
	if (!analysis)
		return;
	for (size_t i = 0; i < analysis->points.count; i++) {
		struct point_result *point = &analysis->points.items[i];
		for (size_t j = 0; j < point->curves.count; j++)
			free(point->curves.items[j].estimates.items);
		free(point->curves.items);
	}
	for (size_t i = 0; i < analysis->notes.count; i++)
		free(analysis->notes.items[i]);
	free(analysis->points.items);
	free(analysis->notes.items);
	free(analysis);
}

bool estimate_is_clear(const struct estimate *estimate)
{
	/* A margin is shown as at least one point, and a gain must be seen to exceed it. */
	return !isnan(estimate->margin) && fabs(estimate->gain) > fmax(estimate->margin, 0.015);
}

bool curve_gains(const struct curve *curve)
{
	return curve->headline.gain > 0 && estimate_is_clear(&curve->headline);
}
