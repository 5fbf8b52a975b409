/* At each tick, looks at the threads of the target that have run since the last. One that is
 * running is stopped for a moment; a blocked one never, where /proc tells where it stands.
 * Except where noted, all calls come from one thread, which gets SIGCHLD when a stop is due. */
#pragma once

#include "record/sources/ptrace/switched_stacks.h"
#include "record/sources/ptrace/tracer.h"
#include "record/sources/ptrace/watch.h"
#include "record/sources/thread_capture.h"

#include <pthread.h>

/* What the user is to be told in the end. */
struct look_findings {
	uint64_t sampled_cpu_ns;
	uint64_t short_calls, unprivileged_execs;
	struct pid_list closed; /* the first few */
	bool met_debugger, saw_foreign_code;
};

struct pending_stop {
	struct hold hold;
	struct watched_thread *thread;
	struct sighting sighting;
	bool is_blocked;
};

/* Set the first group and initialise the lock; the rest starts as zeros. */
struct looks {
	struct event_queue *queue;
	uint64_t start_ns, interval_ns;
	bool wants_running, wants_waits;
	pid_t our_child; /* or 0 */

	struct watch watch;
	struct look_findings findings;
	uint64_t usual_stack_bytes; /* a slow average of what a stop copies */
	/* The looking thread changes the list under the lock, and reads it without. */
	pthread_mutex_t lock;
	ARRAY(struct pending_stop) pending;

	/* Private. */
	struct thread_capture capture;
	struct switched_stacks switched;
	size_t next_idle;
	uint64_t idle_clock_ns; /* at the last tick, if all were idle then */
};

void looks_tick(struct looks *looks, uint64_t now_ns);
/* Samples the threads that have stopped, and lets them go. */
void looks_serve_stops(struct looks *looks);
/* As tracer_collect_if_dead(), from another thread. */
void looks_collect_the_dead(struct looks *looks);
/* Stops following a process. False if it must be asked again, since a stop is pending. */
bool looks_dismiss(struct looks *looks, pid_t pid);
/* Reports the time that is in no sample. */
void looks_finish(struct looks *looks, uint64_t end_ns);
void looks_release(struct looks *looks);
