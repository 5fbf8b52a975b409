#include "causal/trial.h"

#include "core/base/diag.h"
#include "core/base/self.h"

#include <time.h>

#define SERVE_EVERY_NS 10000000u

static void show_status(const struct trial *trial)
{
	const struct causal_settings *settings = trial->campaign->settings;
	double seconds = (double)(self_now_ns() - trial->target.start_ns) / 1e9;
	if (settings->end_to_end)
		diag_status("run %u of %u", trial->campaign->runs_done + 1, settings->runs);
	else if (!trial->target.shared->point_count)
		diag_status("%.0f s: no progress point has been reached yet", seconds);
	else
		diag_status("%.0f s: %u experiments (Ctrl-C ends it)", seconds,
			    trial->experiment_count);
}

bool trial_serve(struct trial *trial)
{
	bool running = target_wait(&trial->target, SERVE_EVERY_NS);
	places_serve(&trial->places);
	show_status(trial);
	return running;
}

void trial_record(struct trial *trial, name_id code, struct outcome *outcome)
{
	struct survey *survey = &trial->survey;
	name_id where = survey->codes.items[code].where;
	survey->codes.items[code].tested = true;
	outcome->selected = names_text(survey->labels, code);
	outcome->where = where == NAME_NONE ? SPAN("") : names_text(survey->labels, where);
	journal_experiment(&trial->records, outcome);
	trial->experiment_count++;
	trial->places.program_is_final = true;
}

bool trial_same_build(const struct trial *trial, const struct run *run)
{
	uint64_t build;
	return run->build != NAME_NONE &&
	       span_hex_to_u64(names_text(trial->campaign->earlier->names, run->build), &build) &&
	       build == trial->places.build;
}
