/* What a profile.coz holds, ours or coz's own. docs/causal.md describes the format. */
#pragma once

#include "core/base/memory.h"
#include "core/base/names.h"
#include "core/io/input.h"

#define RESULTS_VERSION 1u
/* The format counts processor time in samples of this length. */
#define RESULTS_SAMPLE_NS 1000000u
/* The name of the point that --end-to-end visits once, as the program ends. */
#define RESULTS_WHOLE_RUN "end-to-end"

/* Times are doubles, which no sum overflows. A name that the file does not give is NAME_NONE. */
struct run {
	name_id command;
	name_id build; /* equal for runs of the same binaries */
	bool end_to_end;
	double elapsed_ns; /* 0 if unknown */
	double cpu_ns;
};

struct experiment {
	size_t run;
	name_id selected;
	name_id where;	    /* a function's source position, or a line's function */
	unsigned percent;   /* the speed-up; 0 in a baseline */
	double duration_ns; /* in the imagined program */
	double elapsed_ns, warm_up_ns;
	double selected_ns; /* processor time in the selected code */
	double queued_ns;   /* that threads spent waiting for a processor */
};

/* One progress point in one experiment. */
struct measurement {
	size_t experiment;
	name_id point;
	bool is_latency;
	bool aligned; /* the experiment began and ended at visits of this point */
	double visits;
	double in_flight;
};

/* The processor time of one candidate in a whole run. */
struct tally {
	size_t run;
	name_id location;
	double cpu_ns;
};

struct run_note {
	size_t run;
	name_id text;
	bool passing; /* says nothing about the result once another run has followed */
};

/* Everything is in the order of the file. */
struct results {
	struct names *names;
	ARRAY(struct run) runs;
	ARRAY(struct experiment) experiments;
	ARRAY(struct measurement) measurements;
	ARRAY(struct tally) tallies;
	ARRAY(struct run_note) notes;
	uint64_t skipped_lines;
};

struct results *results_new(void);
void results_free(struct results *results);

/* Adds the input's runs. Damaged lines are counted and skipped; another kind of file, or a later
 * version of this one, is an error. */
bool results_read(struct results *results, struct input *input, struct error *err);
