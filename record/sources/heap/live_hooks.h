/* Puts hooks on the allocators of a stopped process, and takes them off. Their pages are never
 * unmapped, since a thread may be in one for any length of time, but they are used again. */
#pragma once

#include "record/sources/heap/allocator_survey.h"
#include "record/sources/inject/errand.h"

#define LIVE_HOOKS_MAX_PAGES 64

/* The pages that a process has been given. The list is kept in the process, for later recorders. */
struct live_hooks_list {
	uint64_t count;
	uint64_t page_addrs[LIVE_HOOKS_MAX_PAGES];
};

struct live_hooks {
	const struct standstill *standstill;
	uint64_t list_addr;
};

/* What the hooks will miss. The caller frees `items`; the names are the survey's. */
typedef ARRAY(struct live_hooks_gap {
	struct span path;
	const char *function; /* "" for all */
}) live_hooks_gaps;

/* Only after live_hooks_remove(). It ends the errand. False if no allocator at all could be hooked.
 */
bool live_hooks_install(struct live_hooks hooks, struct errand *errand,
			const struct allocator_survey *survey, const uint64_t *handlers,
			live_hooks_gaps *gaps, struct error *err);
void live_hooks_remove(struct live_hooks hooks);
