/* Starts the program, has the experiments conducted, and writes the run down. */
#include "causal/trial.h"

#include "causal/candidates.h"
#include "core/base/diag.h"
#include "core/base/self.h"

#include <time.h>

static void write_run(struct trial *trial, uint64_t wall_ns, struct buffer *out)
{
	const struct causal_settings *settings = trial->campaign->settings;
	const struct target *target = &trial->target;
	journal_startup(out, wall_ns, settings->command, trial->places.build, settings->end_to_end);
	buffer_add(out, buffer_span(&trial->records));

	const struct places *places = &trial->places;
	uint64_t start_ns = places->program ? places->start_ns : target->start_ns;
	uint64_t elapsed_ns = ledger_larger(target->end_ns, start_ns) - start_ns;
	uint64_t lost_ns =
		target->shared->ledger.total - places->start_delay_ns - trial->experiment_delay_ns;
	journal_runtime(out, elapsed_ns > lost_ns ? elapsed_ns - lost_ns : 0, trial->survey.cpu_ns);
	struct candidates candidates = candidates_choose(&trial->survey, settings, 0, true);
	for (size_t i = 0; i < candidates.count; i++)
		journal_samples(out, names_text(trial->survey.labels, candidates.items[i].code),
				candidates.items[i].total_ns);
	diagnosis_write(trial, candidates.count, out);
	free(candidates.items);
}

static bool start_and_conduct(struct trial *trial, struct buffer *out, int *status,
			      struct error *err)
{
	bool end_to_end = trial->campaign->settings->end_to_end;
	struct timespec wall;
	clock_gettime(CLOCK_REALTIME, &wall);
	if (end_to_end)
		whole_run_plan(trial);
	if ((*status = target_start(&trial->target, err)) != EXIT_OK)
		return false;
	if (end_to_end)
		whole_run_conduct(trial);
	else
		experiments_conduct(trial);
	diag_status_clear();
	target_end(&trial->target);
	*status = trial->target.exit_status;
	write_run(trial, (uint64_t)wall.tv_sec * 1000000000 + (uint64_t)wall.tv_nsec, out);
	return true;
}

bool trial_run(struct campaign *campaign, struct buffer *out, int *status, struct error *err)
{
	struct trial trial = {.campaign = campaign};
	*status = EXIT_FAILED;
	bool ok = target_init(&trial.target, campaign->settings, err);
	survey_init(&trial.survey, campaign->settings->symbols.lines);
	trial.places = (struct places){trial.target.shared, &trial.survey, campaign->catalogue,
				       &campaign->rules, NAME_NONE};
	ok = ok && start_and_conduct(&trial, out, status, err);
	buffer_release(&trial.records);
	places_release(&trial.places);
	survey_release(&trial.survey);
	target_release(&trial.target);
	return ok;
}
