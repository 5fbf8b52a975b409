/* --end-to-end: each run is one experiment. The first is a baseline and finds the candidates,
 * which the others read from the profile and test in turn. */
#include "causal/candidates.h"
#include "causal/trial.h"

#define BASELINE_EVERY 4 /* runs */
#define RUNS_PER_CANDIDATE 5
#define FEWEST_CANDIDATES 2

static const struct speedups usual_speedups = {{50, 50, 50, 80, 20}, 5};

static size_t count_tests(const struct results *earlier, const struct run *like, name_id selected)
{
	size_t count = 0;
	for (size_t i = 0; i < earlier->experiments.count; i++) {
		const struct experiment *experiment = &earlier->experiments.items[i];
		const struct run *run = &earlier->runs.items[experiment->run];
		count += experiment->selected == selected && experiment->percent &&
			 run->end_to_end && run->build == like->build;
	}
	return count;
}

void whole_run_plan(struct trial *trial)
{
	const struct campaign *campaign = trial->campaign;
	const struct causal_settings *settings = campaign->settings;
	const struct results *earlier = campaign->earlier;
	if (!campaign->runs_done || earlier->runs.count < campaign->runs_done)
		return;
	size_t first_run = earlier->runs.count - campaign->runs_done;
	size_t room = settings->only ? SIZE_MAX
				     : ledger_larger(settings->runs / RUNS_PER_CANDIDATE,
						     FEWEST_CANDIDATES);
	name_id next = NAME_NONE;
	size_t fewest = SIZE_MAX;
	for (size_t i = 0; i < earlier->tallies.count && room; i++) {
		const struct tally *tally = &earlier->tallies.items[i];
		if (tally->run != first_run)
			continue;
		room--;
		size_t tests =
			count_tests(earlier, &earlier->runs.items[first_run], tally->location);
		if (tests < fewest) {
			fewest = tests;
			next = tally->location;
		}
	}
	if (next == NAME_NONE)
		return;
	places_select(&trial->places,
		      survey_code(&trial->survey, names_text(earlier->names, next)));
	const struct speedups *speedups =
		settings->speedups.count ? &settings->speedups : &usual_speedups;
	if (campaign->runs_done % BASELINE_EVERY)
		trial->target.shared->speedup_percent =
			speedups->percents[fewest % speedups->count];
}

static name_id hottest(struct trial *trial)
{
	struct candidates candidates =
		candidates_choose(&trial->survey, trial->campaign->settings, 0, false);
	name_id code = candidates.count ? candidates.items[0].code : NAME_NONE;
	free(candidates.items);
	return code;
}

void whole_run_conduct(struct trial *trial)
{
	const struct target *target = &trial->target;
	const struct shared *shared = target->shared;
	while (trial_serve(trial))
		continue;
	name_id code =
		trial->places.selected != NAME_NONE ? trial->places.selected : hottest(trial);
	if (code == NAME_NONE || target->interrupted || target->launch.signal)
		return;
	if (trial->campaign->runs_done &&
	    target->launch.exit_status != trial->campaign->first_status)
		return;
	struct outcome outcome = {
		.percent = shared->speedup_percent,
		.elapsed_ns = target->end_ns - target->start_ns,
		.delay_ns = shared->ledger.total,
		.selected_ns = shared->selected_ns,
		.queued_ns = target_queued_ns(target),
	};
	trial_record(trial, code, &outcome);
	journal_throughput(&trial->records, SPAN(RESULTS_WHOLE_RUN), true, 1);
}
