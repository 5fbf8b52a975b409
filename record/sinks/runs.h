/* --repeat: the recordings of several runs, as one that keeps them apart by when each began. */
#pragma once

#include "record/sinks/keeper.h"

struct runs {
	/* For recording one run, which is to be kept whole and written nowhere. */
	struct record_options options;

	/* Private. */
	struct keeper *keeper;
	struct recording *sum;
};

/* The keeper writes the files that the options name. Both are borrowed. */
bool runs_init(struct runs *runs, const struct record_options *options, struct keeper *keeper,
	       struct error *err);
/* Takes a run, and says whether another is to follow. One that `was_stopped`, or whose command has
 * failed, would pass for a quick one. So it ends the series, and counts only if it is the first. */
bool runs_add(struct runs *runs, struct recording *run, bool was_stopped);
/* Finishes the files and gives the sum, for the caller to free. NULL if no run was added. */
struct recording *runs_finish(struct runs *runs);
