#include "record/runtime/timer/signal_stack.h"

#include "record/runtime/preload/lookup.h"
#include "record/runtime/raw.h"

#include <signal.h>

/* Enough for the program's handler, with our signal's frame and handler on top of it. */
#define ROOMY_BYTES (24u << 10)

static _Thread_local struct {
	void *ours;
	bool is_in_place;
	stack_t hidden; /* the program's, while ours is in place */
} thread __attribute__((tls_model("initial-exec")));

static void put_in_place_if_needed(void)
{
	stack_t found = {0}, ours = {.ss_sp = thread.ours, .ss_size = SIGNAL_STACK_BYTES};
	thread.is_in_place = RAW(SYS_sigaltstack, NULL, &found) == 0 &&
			     (found.ss_flags & SS_DISABLE || found.ss_size < ROOMY_BYTES) &&
			     RAW(SYS_sigaltstack, &ours, &thread.hidden) == 0;
}

void signal_stack_begin(void *memory)
{
	thread.ours = memory;
	put_in_place_if_needed();
}

/* Go sets its own without the C library. */
static bool is_in_place(stack_t *found)
{
	return thread.is_in_place && RAW(SYS_sigaltstack, NULL, found) == 0 &&
	       found->ss_sp == thread.ours;
}

void signal_stack_end(void)
{
	stack_t found = {0};
	if (is_in_place(&found))
		RAW(SYS_sigaltstack, &thread.hidden);
	thread.ours = NULL;
	thread.is_in_place = false;
}

/* The kernel judges each request, so errors are the usual ones. */
EXPORT int sigaltstack(const stack_t *ss, stack_t *oss)
{
	if (!thread.ours)
		return NEXT(sigaltstack)(ss, oss);
	uint64_t all = UINT64_MAX, mask = 0;
	RAW(SYS_rt_sigprocmask, SIG_SETMASK, &all, &mask, sizeof mask);
	stack_t found = {0}, hidden = thread.hidden;
	bool was_in_place = is_in_place(&found);
	long result = RAW(SYS_sigaltstack, ss, oss);
	if (!result && oss && was_in_place) {
		*oss = hidden;
		oss->ss_flags |= hidden.ss_flags & SS_DISABLE ? 0 : found.ss_flags & SS_ONSTACK;
	}
	if (!result && ss)
		put_in_place_if_needed();
	RAW(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
	return result ? lookup_fail((int)-result) : 0;
}
