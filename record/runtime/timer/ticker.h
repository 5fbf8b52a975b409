/* Each thread's timer, and the handler that takes its samples.
 *
 * The timers send the signal that the C library keeps for cancelling threads. A program can neither
 * block, handle nor wait for that one, so all of its own signals work as they do without us. */
#pragma once

#include "record/runtime/own_stack.h"
#include "record/runtime/timer/timer_channel.h"

struct ticker {
	_Atomic int timer_plus_1; /* 0 while there is none */
	uint32_t tid;
	bool has_sent;
	bool is_young; /* set it for a new thread, if the settings have a tick */
	uint64_t young_weight_ns;
	/* Its exact clock, or 0, and how often it had slept, at its last sample. */
	uint64_t sampled_at_ns;
	long sleep_count;
	int64_t saved_ns, usual_copy_ns;
	struct own_stack stack;
	struct timer_reach reach;
};

/* Call it first. False if the signal cannot be had. */
bool ticker_install(struct timer_settings *settings);
/* Puts the handler back in front of one that the C library has set. */
void ticker_reinstall(void);
/* Does the work of an rt_sigaction system call, if it is about our signal. */
bool ticker_takes_call(long number, const long *arguments, long *result);

/* For the calling thread, whose `stack` and `reach` are set. `ticker` must last until ticker_end().
 */
void ticker_begin(struct ticker *ticker);
void ticker_end(struct ticker *ticker);
/* For any thread. */
void ticker_stop(struct ticker *ticker);
/* Sends the mappings, if a sample may need them. Call it before any of them go away. */
void ticker_send_mappings(void);
