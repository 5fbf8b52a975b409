/* Decides how much time each look at a thread stands for.
 *
 * A thread that has not slept since its last stop is given what its clock has gained. For any
 * other, that would hand short bursts and short waits to the next long one. A look at it stands for
 * the time since the look before, and a ledger bends those weights, slowly, so that they add up to
 * what the kernel has counted. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What the scheduler has counted for a thread. It is exact only while the thread stands still. */
struct thread_clock {
	uint64_t running_ns, ready_ns;
	uint64_t slices;	      /* how often it has been given a processor */
	uint64_t sleeps, preemptions; /* how often it has left one; a stop counts as a sleep */
};

/* All zeros is empty. */
struct ledger {
	int64_t debt_ns; /* counted by the kernel, and in no sample yet */
};

struct account {
	uint64_t interval_ns; /* between ticks */
	/* When it last stood still, and whether that was for us. */
	uint64_t settled_ns;
	struct thread_clock settled;
	bool settled_at_stop;

	struct ledger running, blocked;
	uint64_t ready_ns; /* in no sample yet */
};

/* A look that found the thread running or ready to, and so led to a stop. */
struct sighting {
	uint64_t time_ns;
	uint64_t gap_ns;     /* since the look before */
	uint64_t skipped_ns; /* the gaps of the looks that fell between it and the stop */
	struct thread_clock before, clock;
};

struct stop_weights {
	uint64_t running_ns, ready_ns, blocked_ns;
};

static inline uint64_t gain(uint64_t before, uint64_t after)
{
	return after > before ? after - before : 0;
}

static inline uint64_t least(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

/* The thread has stopped. `payer` is NULL, or a ledger that already holds its CPU time. */
struct stop_weights account_stop(struct account *account, const struct sighting *sighting,
				 struct thread_clock clock, uint64_t now_ns, bool in_call,
				 struct ledger *payer);
/* The thread is found in a new wait. Returns how much of the past that stands for. With
 * `waking_is_waiting`, a wait lasts until the thread has a processor again. */
uint64_t account_wait(struct account *account, struct thread_clock clock, uint64_t now_ns,
		      uint64_t gap_ns, bool waking_is_waiting);
/* Whether it may have been woken, and be waiting for a processor since. */
bool account_may_be_waking(const struct sighting *sighting);
/* Such a thread has stopped. Returns how much waiting that stands for. */
uint64_t account_waking(struct account *account, const struct sighting *sighting,
			struct thread_clock clock, uint64_t now_ns, bool in_call);
/* Removes and returns the blocked time that is more than later samples can make up for. */
uint64_t account_take_unplaced(struct account *account, bool at_end);
