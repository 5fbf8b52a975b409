/* What libflamekit-timer.so sends through the channel. */
#pragma once

#include "record/runtime/channel.h"

#define TIMER_LIBRARY "libflamekit-timer.so"

/* The calling thread's CPU time, as the sum of the scheduler's ticks that found it running. A timer
 * can only fire at a tick. On the exact clock, each sample would also stand for whatever ran and
 * slept between two ticks before it, and a thread that is shorter than a tick would count short. */
#define TIMER_CLOCK (-4)

enum timer_record_kind {
	/* A struct timer_sample; `value` is the CPU time that it stands for, in nanoseconds. */
	TIMER_SAMPLE = CHANNEL_FIRST_OWN_KIND,
	/* The process is sampled from here on. `value` is the thread's TIMER_CLOCK, and its name
	 * follows. */
	TIMER_RESUMED,
	TIMER_PAUSED,	    /* and no more, for an exec or for good; `value` likewise */
	TIMER_THREAD_BEGUN, /* only with `shallow_bytes`; `value` is the top of its stack */
	TIMER_THREAD_ENDED, /* only if it has sent something */
};

struct timer_sample {
	struct channel_record record;
	char thread_name[CHANNEL_NAME_BYTES];
	struct channel_stack stack;
};

struct timer_settings {
	uint64_t interval_ns;
	/* Unless it is 0, something else samples the threads whenever their stack pointer is within
	 * so many bytes of their stack's top. */
	uint64_t shallow_bytes;
	_Atomic uint32_t refused_count; /* of threads that got no timer */
};
