/* The hooks of one binary. They lie in a page that is mapped within a jump's reach of it, and that
 * never changes once it is in use. */
#pragma once

#include "record/hooks/hook.h"

#define HOOK_PAGE_BYTES 16384u
#if defined(__aarch64__)
#define HOOK_REACH_BYTES (UINT64_C(126) << 20)
#else
#define HOOK_REACH_BYTES (UINT64_C(1) << 30)
#endif

struct hook_page {
	uint64_t addr, count;
	struct hook hooks[ALLOCATOR_MAX_FUNCTIONS];
};

_Static_assert(sizeof(struct hook_page) <= HOOK_PAGE_BYTES, "the hooks must fit");

/* Adds a hook to the page, whose `addr` is set; the caller applies the patch. False if the function
 * cannot be hooked safely, and that matters. */
bool hook_page_add(struct hook_page *page, const struct hook_request *request);
