/* Follows processes by polling /proc, and reports their threads, children and mappings as the
 * kernel's perf events would. One thread at a time. */
#pragma once

#include "core/base/intmap.h"
#include "record/sources/ptrace/account.h"
#include "record/sources/ptrace/debuggers.h"
#include "record/sources/ptrace/memory_map.h"
#include "record/sources/source.h"

struct cpu_time {
	uint64_t own_ns;
	uint64_t family_ns; /* with the children that it has waited for */
};

struct watched_process {
	pid_t pid;
	size_t thread_count;
	bool is_newborn; /* all its CPU time is within the recording */
	/* For the user. */
	struct ledger newcomers;
	uint64_t clock_ns;
	bool is_closed;

	/* Private. */
	struct memory_map map;
	uint64_t code_kib;
	struct cpu_time last;
	bool is_root;
	pid_t debugger;
	uint64_t debugger_due_ns;
};

enum thread_file {
	THREAD_SCHEDSTAT,
	THREAD_STATUS,
	THREAD_FILE_COUNT
};

struct watched_thread {
	struct watched_process *process;
	pid_t tid;
	uint64_t found_after_ns; /* the last search that did not see it; 0 if it is older */
	bool gone;		 /* set it to have watch_forget() remove the thread */
	void *user;		 /* NULL at first; freed with the thread */

	/* Private. */
	int fds[THREAD_FILE_COUNT];
	char name[64];
};

/* Set `sink`; the rest starts as zeros. */
struct watch {
	struct event_sink sink;
	ARRAY(struct watched_thread *) threads;
	/* Whether /proc has a thread's schedstat and its syscall. gVisor has neither. */
	bool has_clocks, has_calls;

	/* Private. */
	ARRAY(struct watched_process *) processes;
	struct intmap known; /* ids of watched threads and processes */
	struct intmap strangers;
	struct debuggers debuggers;
	struct pid_list ids, unlisted;
	struct buffer text;
	uint64_t last_id, searched_ns, search_due_ns;
	struct cpu_time departed, at_start;
	size_t fds_left;
	int load_fd;
	bool started, follows_children, counts;
};

/* Starts with the context's processes and the descendants that are to be recorded; with none
 * if it is NULL, and then children are not followed either. */
void watch_start(struct watch *watch, const struct source_context *context, uint64_t now_ns);
/* Adds a process that has been running, unless it is there. */
void watch_add(struct watch *watch, pid_t pid);
/* Forgets a process that goes on, and reports nothing. */
void watch_remove(struct watch *watch, pid_t pid);
/* Adds new threads and children. Cheap when few have been started on the machine. */
void watch_search(struct watch *watch, uint64_t now_ns);
/* Removes the threads that are marked as gone. */
void watch_forget(struct watch *watch, uint64_t now_ns);
void watch_release(struct watch *watch);

/* The CPU time that the kernel has counted since the first call, in short-lived children too. */
uint64_t watch_cpu_ns(struct watch *watch);
/* The exact CPU time of one process; 0 if it is unknown. */
uint64_t watch_process_clock(const struct watched_process *process);
/* The sum of those, over the processes that have more threads than this. */
uint64_t watch_crowds_clock(const struct watch *watch, size_t thread_count);
/* Whether a debugger has started with this process in its arguments, and may want it. */
bool watch_awaits_debugger(const struct watched_process *process, uint64_t now_ns);

/* Sets the times and the slices, if there are any. False if the thread is gone. */
bool watch_clock(struct watch *watch, struct watched_thread *thread, struct thread_clock *clock);

struct thread_status {
	char state; /* as ps has it */
	bool is_traced;
};

/* Sets the sleeps and the preemptions, and reports a new name. False if the thread is gone. */
bool watch_status(struct watch *watch, struct watched_thread *thread, uint64_t now_ns,
		  struct thread_clock *clock, struct thread_status *status);
/* Call it before a sample: reports new mappings. Returns how much of the stack is worth copying. */
size_t watch_mappings(struct watch *watch, struct watched_process *process, uint64_t pc,
		      uint64_t sp, uint64_t now_ns);
