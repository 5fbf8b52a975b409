/* Follows processes by polling /proc, and reports their threads, children and mappings as the
 * kernel's perf events would. One thread at a time. */
#pragma once

#include "core/base/intmap.h"
#include "record/process/procfs.h"
#include "record/sources/source.h"

/* What the scheduler has counted for a thread. */
struct thread_clock {
	uint64_t running_ns, ready_ns;
	uint64_t slices; /* how often it has been given a processor */
};

struct watched_process {
	pid_t pid;
	size_t thread_count;

	/* Private. */
	ARRAY(struct procfs_mapping) mappings; /* without their paths */
	uint64_t code_kib, maps_due_ns;
};

struct watched_thread {
	struct watched_process *process;
	pid_t tid;
	uint64_t found_after_ns; /* the last search that did not see it; 0 if it was there at first
				  */
	bool gone;		 /* set it to have watch_forget() remove the thread */
	void *user;		 /* NULL at first; freed with the thread */

	/* Private. */
	int clock_fd;
	char name[64];
};

/* Set `sink`; the rest starts as zeros. */
struct watch {
	struct event_sink sink;
	/* If not 0, the time that new mappings are dated. No later sample may have an earlier one.
	 */
	uint64_t mapping_time_ns;
	ARRAY(struct watched_thread *) threads;
	bool has_clocks; /* false on a kernel without CONFIG_SCHED_INFO */

	/* Private. */
	ARRAY(struct watched_process *) processes;
	struct intmap known; /* ids of watched threads and processes */
	struct intmap strangers;
	struct pid_list ids;
	struct buffer text;
	uint64_t last_id, searched_ns, search_due_ns;
	size_t fds_left;
	int load_fd;
	bool follows_children;
};

/* Starts with the context's processes and the descendants that are to be recorded. */
void watch_start(struct watch *watch, const struct source_context *context, uint64_t now_ns);
/* Adds new threads and children. Cheap when no process has been started on the machine. */
void watch_search(struct watch *watch, uint64_t now_ns);
/* Removes the threads that are marked as gone. */
void watch_forget(struct watch *watch, uint64_t now_ns);
void watch_release(struct watch *watch);

/* False if the thread is gone. All zeros without `has_clocks`. */
bool watch_clock(struct watch *watch, struct watched_thread *thread, struct thread_clock *clock);

struct thread_details {
	size_t stack_bytes; /* how much is worth copying from the stack pointer up */
	uint64_t sleeps;    /* how often it has given up a processor, or been stopped */
};

/* Call it before a sample: reports a new name and new mappings, dated `time_ns`. */
struct thread_details watch_refresh(struct watch *watch, struct watched_thread *thread, uint64_t pc,
				    uint64_t sp, uint64_t time_ns);
