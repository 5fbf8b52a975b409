/* What libflamekit-timer.so sends through the channel. */
#pragma once

#include "record/runtime/channel.h"

#define TIMER_LIBRARY "libflamekit-timer.so"

/* The calling thread's CPU time, as the sum of the scheduler's ticks that found it running. A timer
 * can only fire at a tick. On the exact clock, each sample would also stand for whatever ran and
 * slept between two ticks before it, and a thread that is shorter than a tick would count short. */
#define TIMER_CLOCK (-4)
/* The same, without the ticks that found it in the kernel. */
#define TIMER_USER_CLOCK (-3)

enum timer_record_kind {
	/* A struct timer_sample; `value` is the CPU time that it stands for, in nanoseconds. */
	TIMER_SAMPLE = CHANNEL_FIRST_OWN_KIND,
	/* The process is sampled from here on. `value` is the thread's TIMER_CLOCK, and its name
	 * follows. */
	TIMER_RESUMED,
	TIMER_PAUSED,	    /* and no more, for an exec or for good; `value` likewise */
	TIMER_THREAD_ENDED, /* only if it has sent something */
	/* Only with `shallow_bytes`: a struct timer_thread, whenever that changes. */
	TIMER_THREAD,
};

struct timer_sample {
	struct channel_record record;
	char thread_name[CHANNEL_NAME_BYTES];
	struct channel_stack stack;
};

struct timer_reach {
	uint64_t stack_top, stack_size;
	uint64_t signal_low, signal_size; /* its alternate stack, on which our handler runs too */
	/* It has been seen on a stack from which its callers cannot be found in one piece. */
	uint64_t has_switched;
};

struct timer_thread {
	struct channel_record record;
	struct timer_reach reach;
};

struct timer_settings {
	int32_t clock;
	uint64_t interval_ns;
	uint64_t tick_ns; /* set only if every tick of every thread is sampled */
	/* Unless it is 0, something else samples the threads whose stacks are no deeper. */
	uint64_t shallow_bytes;
	_Atomic uint32_t refused_count; /* of threads that got no timer */
};

/* Both samplers go by this, so each moment of a thread's time belongs to exactly one of them. */
static inline bool timer_reach_has(const struct timer_reach *reach, uint64_t shallow_bytes,
				   uint64_t sp)
{
	uint64_t depth = reach->stack_top - sp;
	return sp - reach->signal_low < reach->signal_size ||
	       (depth >= shallow_bytes && (depth < reach->stack_size || reach->has_switched));
}
