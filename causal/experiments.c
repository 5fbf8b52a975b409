/* The candidates take turns. Each turn is a series: a baseline, and then speed-ups from the
 * highest down. In that order a queue that a speed-up drains is drained once, at the highest and
 * so the fastest, and the experiments that follow see it in its steady state. */
#include "causal/candidates.h"
#include "causal/pace.h"
#include "core/base/diag.h"
#include "core/base/self.h"

#define MS UINT64_C(1000000)
#define RECENT_NS (300 * MS) /* code that was sampled longer ago belongs to another phase */
#define BURSTS_PER_EXPERIMENT 4

/* Every series has the speed-up that the table shows; a short run gets that one first. Together
 * they give the ten different ones that coz's viewer wants. */
static const struct speedups first_series = {{50}, 1};
static const struct speedups later_series[] = {
	{{100, 70, 50, 20}, 4},
	{{90, 60, 50, 30}, 4},
	{{100, 80, 50, 40, 10}, 5},
};

static const struct stretch warm_up = {0, 8, 60 * MS};
static const struct stretch first_warm_up = {0, 20, 100 * MS};

static void record_points(struct trial *trial, uint32_t followed, const struct reading *start,
			  const struct reading *end, uint64_t duration_ns)
{
	const struct shared *shared = trial->target.shared;
	for (uint32_t i = 0; i < shared->point_count && i < SHARED_POINTS; i++) {
		const struct shared_point *point = &shared->points[i];
		const struct point_reading *from = &start->points[i], *to = &end->points[i];
		struct span name = {point->name, strnlen(point->name, sizeof point->name)};
		uint64_t visits = to->visits - from->visits;
		double area = (double)to->in_flight_area - (double)from->in_flight_area;
		if (!visits)
			continue;
		if (point->is_latency)
			journal_latency(&trial->records, name, i == followed,
					to->begins - from->begins, visits,
					area / (double)duration_ns);
		else
			journal_throughput(&trial->records, name, i == followed, visits);
	}
}

static struct stretch experiment_length(const struct pace *pace)
{
	struct stretch length = {80 * MS, 5, 120 * MS};
	if (pace->gaps_ns[1] > BURSTS_PER_EXPERIMENT * pace->interval_ns)
		length.least_ns =
			ledger_larger(length.least_ns, BURSTS_PER_EXPERIMENT * pace->gaps_ns[1]);
	return length;
}

static void experiment(struct pace *pace, name_id code, unsigned percent, struct stretch settling)
{
	struct trial *trial = pace->trial;
	struct shared *shared = trial->target.shared;
	uint64_t set_ns = self_now_ns(), set_delay_ns = shared->ledger.total;
	shared->speedup_percent = percent;
	ledger_forgive(&shared->ledger);

	struct reading start, end;
	if (!pace_pass(pace, settling, &start))
		return;
	uint64_t queued_before_ns = target_queued_ns(&trial->target);
	if (!pace_pass(pace, experiment_length(pace), &end))
		return;
	uint64_t queued_ns = target_queued_ns(&trial->target);
	struct outcome outcome = {
		.percent = percent,
		.elapsed_ns = end.time_ns - start.time_ns,
		.delay_ns = end.delay_ns - start.delay_ns,
		.warm_up_ns = start.time_ns - set_ns,
		.selected_ns = end.selected_ns - start.selected_ns,
		.queued_ns = queued_ns > queued_before_ns ? queued_ns - queued_before_ns : 0,
	};
	trial_record(trial, code, &outcome);
	record_points(trial, pace->point, &start, &end, outcome_duration_ns(&outcome));
	trial->experiment_delay_ns += percent ? end.delay_ns - set_delay_ns : 0;
}

static void run_series(struct pace *pace, name_id code)
{
	struct trial *trial = pace->trial;
	const struct speedups *speedups = &trial->campaign->settings->speedups;
	unsigned number = trial->survey.codes.items[code].series++;
	if (!speedups->count)
		speedups = number ? &later_series[(number - 1) % COUNT_OF(later_series)]
				  : &first_series;
	diag_detail("testing %s", names_text(trial->survey.labels, code).ptr);
	places_select(&trial->places, code);
	unsigned before = trial->experiment_count;
	experiment(pace, code, 0, warm_up);
	for (size_t i = 0; i < speedups->count && trial->experiment_count > before; i++)
		experiment(pace, code, speedups->percents[i], i ? warm_up : first_warm_up);
	trial->target.shared->speedup_percent = 0;
	ledger_forgive(&trial->target.shared->ledger);
}

/* So that short runs go on where the earlier ones left off. A series begins with its baseline. */
static void count_earlier_series(struct trial *trial)
{
	const struct results *earlier = trial->campaign->earlier;
	for (size_t i = 1; i < earlier->experiments.count; i++) {
		const struct experiment *experiment = &earlier->experiments.items[i];
		if (!experiment->percent || experiment[-1].percent ||
		    !trial_same_build(trial, &earlier->runs.items[experiment->run]))
			continue;
		name_id code = survey_code(&trial->survey,
					   names_text(earlier->names, experiment->selected));
		trial->survey.codes.items[code].series++;
	}
}

/* The hottest of those that have had the fewest turns; NAME_NONE if none is running. */
static name_id next_candidate(const struct pace *pace)
{
	struct survey *survey = &pace->trial->survey;
	uint64_t recent_ns = RECENT_NS + 3 * ledger_larger(pace->interval_ns, pace->gaps_ns[1]);
	uint64_t now_ns = self_now_ns();
	struct candidates candidates =
		candidates_choose(survey, pace->trial->campaign->settings,
				  now_ns > recent_ns ? now_ns - recent_ns : 0, false);
	name_id next = NAME_NONE;
	for (size_t i = 0; i < candidates.count; i++) {
		name_id code = candidates.items[i].code;
		if (next == NAME_NONE ||
		    survey->codes.items[code].series < survey->codes.items[next].series)
			next = code;
	}
	free(candidates.items);
	return next;
}

void experiments_conduct(struct trial *trial)
{
	struct pace pace = {.trial = trial};
	for (bool is_first = true; pace_choose_point(&pace); is_first = false) {
		if (is_first)
			count_earlier_series(trial);
		name_id code = next_candidate(&pace);
		if (code != NAME_NONE)
			run_series(&pace, code);
	}
}
