/* Which of a file's counters go into the profile: those of the type that is sampled first, or of
 * the one asked for. The rules are those for the text of `perf script`. */
#pragma once

#include "record/model/recording.h"
#include "record/perfdata/info.h"

/* Set the first two fields, and leave the rest zero. */
struct perf_data_selection {
	const struct perf_data_info *info;
	const char *filter; /* or NULL */

	/* Private. */
	ARRAY(struct perf_data_tally) tallies; /* by counter */
	uint32_t chosen;
	bool has_chosen;
};

void perf_data_selection_release(struct perf_data_selection *selection);

/* Call it for every sample, in order of time. */
bool perf_data_selection_counts(struct perf_data_selection *selection, uint32_t counter);

/* False if there were samples and the filter matched none. */
bool perf_data_selection_check(const struct perf_data_selection *selection, struct error *err);
/* The other two need a sample to have counted. */
bool perf_data_selection_uses_branches(const struct perf_data_selection *selection);
/* Sets the event, unit and frequency, and notes what was left out. */
void perf_data_selection_describe(const struct perf_data_selection *selection,
				  struct recording *recording);
