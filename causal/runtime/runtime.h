/* The runtime that stackcausal preloads, as its files see one another.
 *
 * It lives in someone else's program, so it uses the C library alone, holds no descriptor, leaves
 * errno as it was, and allocates only where a thread is created. All that sampling reaches is safe
 * in a signal handler. */
#pragma once

#include "causal/runtime/real.h"
#include "causal/shared.h"

#include <ucontext.h>

/* Linux never sends it and programs hardly use it. Unlike a real-time signal it does not queue. */
#define SAMPLE_SIGNAL SIGSTKFLT
#define NS_PER_SECOND 1000000000u

struct thread {
	/* Set while the thread is being profiled and is not already inside the runtime. */
	volatile bool ready;
	struct account account;
	uint64_t oversleep_ns; /* by how much its sleeps tend to overrun */

	void *event_page; /* keeps the perf event alive; NULL if there is none */
	bool is_hurried;  /* the event has a shorter period, in case the thread ends soon */
	int timer_id;	  /* -1 if there is none */
	uintptr_t stack_start, stack_end;

	uint64_t cpu_mark_ns; /* processor time up to here is spoken for */
	uint64_t unreported_ns;
	bool was_selected; /* at the last sample */

	/* The kernel's count of its sleeps at a moment, and those since that we know of. */
	uint64_t sleeps, sleeps_counted_ns;
	uint64_t known_sleeps, known_sleep_ns;
};

extern _Thread_local struct thread this_thread;
/* NULL unless this process is the one being profiled. The memory is never unmapped. */
extern struct shared *_Atomic runtime_shared;

static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static inline void thread_note_sleep(uint64_t length_ns)
{
	this_thread.known_sleeps++;
	this_thread.known_sleep_ns += length_ns;
}

/* Brackets every change to the thread's state, so that a signal cannot break into one. If the
 * first gives NULL there is nothing to do, and the second is not called. */
static inline struct shared *runtime_enter(void)
{
	struct shared *shared = runtime_shared;
	if (!shared || !this_thread.ready)
		return NULL;
	this_thread.ready = false;
	atomic_signal_fence(memory_order_seq_cst);
	return shared;
}

static inline void runtime_leave(void)
{
	atomic_signal_fence(memory_order_seq_cst);
	this_thread.ready = true;
}

/* attach.c */

/* Joins the launcher, if this process is the one to profile. Only the first call does anything. */
void runtime_attach(void);
/* Stops profiling for good if the launcher has died, has finished or has turned to another process.
 */
bool runtime_still_wanted(struct shared *shared);
void runtime_ring(struct shared *shared);
/* The memory that a process had when it forked us, if it was being profiled. */
struct shared *runtime_parent_shared(void);

/* threads.c */

/* Profiles the calling thread, which is the first, and those created from now on. */
void threads_start(void);
/* The calling thread does no more work that counts. */
void thread_finish(void);

/* sampler.c */

/* Both act on the calling thread. */
void sampler_start(struct shared *shared);
void sampler_stop(struct shared *shared);
void sampler_take(const ucontext_t *context);

/* walk.c */

struct walk {
	bool selected;
	bool cut;
	uint64_t asking_ns; /* spent waiting for the launcher */
	uint32_t depth;
};

/* Follows the interrupted stack, and lists its places in `places` unless that is NULL. */
struct walk walk_stack(struct shared *shared, const ucontext_t *context, uint32_t *places);

/* points.c */

/* Looks at the progress points: for the visit that the launcher awaits, and for latency. */
void points_observe(struct shared *shared);

/* delays.c */

/* Takes time that the runtime itself has cost the thread out of the imagined program. */
void delays_discount(struct shared *shared, uint64_t spent_ns);
/* Pauses until the thread owes nothing. Call it between runtime_enter() and runtime_leave(). */
void delays_pay(struct shared *shared);
/* The same from anywhere else, before doing what may wake another thread. */
void delays_catch_up(void);

struct wait {
	uint64_t start_ns; /* 0 if the wait is not accounted for */
	struct ledger_mark mark;
};

enum wait_end {
	WAIT_WOKEN,   /* by a thread of this process */
	WAIT_EXPIRED, /* or failed */
	WAIT_OUTSIDE, /* by input from elsewhere */
};

struct wait delays_begin_wait(void);
void delays_end_wait(const struct wait *wait, enum wait_end end);

/* wrap_signals.c */

void signals_install(void);
void signals_unblock(void);
