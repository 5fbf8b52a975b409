/* One run of the program, from its start to the records that it adds to the profile. */
#pragma once

#include "causal/journal.h"
#include "causal/places.h"
#include "causal/results.h"
#include "causal/target.h"

/* What the runs of one command line share. */
struct campaign {
	const struct causal_settings *settings;
	struct catalogue *catalogue;
	struct unwind_rules rules;
	const struct results *earlier; /* the profile so far, with this campaign's runs last */
	unsigned runs_done;
	int first_status; /* a run that ends otherwise has done other work */
};

struct trial {
	const struct campaign *campaign;
	struct target target;
	struct survey survey;
	struct places places;
	struct buffer records; /* of its experiments */
	unsigned experiment_count;
	uint64_t experiment_delay_ns; /* the part of the ledger's total that those account for */
};

/* Runs the program once and appends the records to `out`. False if it could not be started.
 * Either way `*status` is the one to exit with. */
bool trial_run(struct campaign *campaign, struct buffer *out, int *status, struct error *err);

/* For the two ways to experiment, which return when the run is over. */

/* Waits a moment, and serves the runtime. False once the run is over. */
bool trial_serve(struct trial *trial);
/* Names the code in the outcome, and writes it down. Its points must follow. */
void trial_record(struct trial *trial, name_id code, struct outcome *outcome);
/* Whether an earlier run is of the binaries that are running now. */
bool trial_same_build(const struct trial *trial, const struct run *run);

/* experiments.c: many short experiments, between visits of progress points. */
void experiments_conduct(struct trial *trial);

/* whole_run.c: the run is one experiment, which is planned before the program starts. */
void whole_run_plan(struct trial *trial);
void whole_run_conduct(struct trial *trial);

/* diagnosis.c: appends notes on why the run's result may be empty or wrong. */
void diagnosis_write(struct trial *trial, size_t candidate_count, struct buffer *out);
