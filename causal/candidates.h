/* Chooses the code that is worth an experiment.
 *
 * A sample is credited to the innermost of the user's frames, so time in libraries goes to their
 * caller. Where that is a helper with several callers, it is credited to its caller too. A
 * function that only hands work on, as main() does, is left out: to speed it up is to speed up
 * everything. */
#pragma once

#include "causal/survey.h"

struct candidate {
	name_id code;
	uint64_t credit_ns;
	uint64_t total_ns; /* with all that it calls */
	uint64_t seen_ns;  /* when it was last sampled */
};

/* Release with free(list.items). */
struct candidates {
	struct candidate *items;
	size_t count;
	size_t capacity;
};

/* The hottest first, of those sampled since `since_ns`. With `with_tested`, code that has had an
 * experiment is listed too, however cold it has become. */
struct candidates candidates_choose(struct survey *survey, const struct causal_settings *settings,
				    uint64_t since_ns, bool with_tested);

/* Whether a word of --only names the code: in full, or by its last parts. A function's name stands
 * for its closures too, since the body of an async function is one. */
bool candidates_is_named(const struct survey *survey, name_id code, struct span word);
