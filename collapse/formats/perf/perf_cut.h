/* Notices `perf script` text that stops within a sample, as after `head`, Ctrl-C or a full disk.
 *
 * perf ends a call chain with an empty line, but editors and shells drop that from the end of a
 * whole text too. So a sample without one is only a suspect, to be judged by the others. */
#pragma once

#include "collapse/text/line_cache.h"

/* Whether the outermost frame's line stops before the module, which proves a cut. */
bool perf_cut_in_last_frame(const struct line_stack *stack);
/* Whether that line has no module, for whatever reason. The stack is not empty. */
bool perf_cut_lacks_module(const struct line_stack *stack);

/* How the last chunk that a thread has read ends. All zeros is a sound end. */
struct perf_ending {
	uint64_t place; /* chunk.line, which grows along the input */
	enum perf_ending_kind {
		PERF_ENDS_SOUNDLY,
		PERF_ENDS_IN_HEADER, /* with no function, or one that has no module */
		PERF_ENDS_IN_CHAIN,  /* after `function`, the outermost */
		PERF_ENDS_IN_FRAME,  /* the same, on a line that has no module */
	} kind;
	struct buffer function;
	struct weight weight;
};

void perf_ending_release(struct perf_ending *ending);
/* Keeps whichever comes later in the input. */
void perf_ending_merge(struct perf_ending *into, const struct perf_ending *from);
/* Whether the rest of the profile suggests that its last sample is not whole. */
bool perf_ending_looks_cut(const struct perf_ending *ending, const struct profile *profile);
