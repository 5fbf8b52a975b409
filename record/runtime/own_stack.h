/* The calling thread's registers and stack, for the recorder to unwind. */
#pragma once

#include "record/runtime/writer.h"

/* What a thread knows of its stacks. Set `top`, and the rest to zeros. */
struct own_stack {
	uintptr_t top;			  /* above its outermost frame */
	uintptr_t signal_low, signal_top; /* optional: its alternate stack */

	/* Private. */
	uintptr_t low;	    /* from here to `top` is readable */
	bool low_is_final;  /* and the page below is not */
	uintptr_t plain_at; /* a stack that had no guard page above it */
	unsigned failed_searches;
};

/* The `top` of the first thread, which is the caller. `environment` may have been replaced. */
uintptr_t own_stack_main_top(char *const *environment);
/* Whether `sp` is in its alternate stack, in a segment or in its own stack, rather than in a
 * coroutine's, which has no callers elsewhere. */
bool own_stack_leads_to_top(struct own_stack *stack, uintptr_t sp);
/* Adds the stack from `sp` up to the message, and the stacks that the thread has switched from,
 * `max_bytes` in all. Fills in all of `into` but its registers. */
void own_stack_copy(struct own_stack *stack, uintptr_t sp, size_t max_bytes,
		    struct message *message, struct channel_stack *into);
/* The same from the caller's own frame, with its registers. */
void own_stack_capture(struct own_stack *stack, size_t max_bytes, struct message *message,
		       struct channel_stack *into);
