/* What the user asked of a profiling run. */
#pragma once

#include "core/base/names.h"
#include "symbols/catalogue.h"

/* From the highest down. */
struct speedups {
	uint8_t percents[100];
	size_t count;
};

/* All zeros is the default. */
struct causal_settings {
	char **command;	    /* ends with NULL */
	struct names *only; /* NULL, or the functions and lines that were named */
	unsigned candidates;
	struct speedups speedups; /* empty for the usual ones */
	unsigned frequency;
	unsigned runs;
	uint64_t duration_ns; /* of each run; 0 for no limit */
	bool end_to_end;
	bool stdout_to_stderr;
	struct symbol_options symbols; /* with `lines`, candidates are lines */
};

extern const struct option_spec causal_option_table[];

/* Fills in the defaults. False if the settings contradict each other: a mistake of usage. */
bool causal_settings_complete(struct causal_settings *settings, struct error *err);
void causal_settings_release(struct causal_settings *settings);
