/* Finds the allocators among the binaries of a live process, also deleted ones and a container's.
 */
#pragma once

#include "core/base/arena.h"
#include "record/hooks/allocator_functions.h"
#include "record/process/event.h"
#include "symbols/search/request.h"

#include <sys/types.h>

struct allocator_binary {
	struct event_mmap code; /* its first executable mapping */
	uint64_t bias;		/* from ELF addresses to the process's */
	struct allocator_functions functions;
};

/* All zeros is empty. */
struct allocator_survey {
	ARRAY(struct allocator_binary) binaries;
	uint64_t loader_addr; /* of struct r_debug, or 0 */
	/* An allocator that is linked into the program, which has no symbols for it; or NULL. */
	const char *nameless_allocator;
	bool has_debug_file; /* in which they were found after all */
	struct arena arena;
};

/* Each adds to the survey: one executable mapping, or all those in the text of a maps file. */
void allocator_survey_add(struct allocator_survey *survey, pid_t pid, const struct event_mmap *code,
			  const struct symbol_options *options);
void allocator_survey_add_all(struct allocator_survey *survey, pid_t pid, struct span maps,
			      const struct symbol_options *options);
/* Whether its binaries are still where they were. */
bool allocator_survey_holds(const struct allocator_survey *survey, struct span maps);
/* Leaves it empty. */
void allocator_survey_release(struct allocator_survey *survey);
