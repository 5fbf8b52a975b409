/* The threads and processes that are alive at the pipeline's moment. Those that have gone are
 * forgotten, so memory does not grow with the length of a recording. */
#pragma once

#include "core/base/intmap.h"
#include "record/model/address_space.h"
#include "record/model/recording.h"

struct process {
	uint32_t pid;
	size_t thread_count;
	struct layout *layout;
	struct module *jit;  /* NULL until it maps generated code */
	char *name, *cgroup; /* NULL if unknown; the name is its first thread's */
	/* It has begun an exec, and has not been seen in the new program yet. */
	bool in_exec;
};

/* A time off the processor. */
struct wait {
	bool open;
	bool ready; /* all that it lacks is a processor */
	uint64_t since_ns;
	uint32_t stack; /* RECORDING_NONE while it is not known where the thread waits */
	bool has_switched, was_split;
	uint32_t waker; /* as in struct recording_stack */
};

struct task {
	uint32_t tid;
	struct process *process;
	char *name;	 /* NULL if unknown */
	uint32_t thread; /* in the recording; RECORDING_NONE until needed */

	struct wait wait;
	uint32_t unseen_ns[24];		  /* in waits whose stack was never seen, by their length */
	uint64_t placed_ns, stackless_ns; /* blocked, and counted with and without frames */
	uint64_t unplaced_ready_ns;
	uint32_t last_running_stack;
	uint64_t running_since_ns; /* by the kernel's switches; 0 if it waits, or without them */
	int64_t unclaimed_ns;	   /* of the time between switches, what no sample stands for */
};

/* All zeros is empty. A task or process stays where it is until it is removed. */
struct tasks {
	ARRAY(struct task *) all;
	struct intmap by_tid;
	ARRAY(struct process *) processes;
	struct intmap by_pid;
};

/* Each gives NULL if there is none. */
struct task *tasks_find(const struct tasks *tasks, uint32_t tid);
struct process *tasks_find_process(const struct tasks *tasks, uint32_t pid);

/* Finds or adds the task, and its process. */
struct task *tasks_get(struct tasks *tasks, uint32_t pid, uint32_t tid);
/* The name of a first thread is its process's too. */
void tasks_rename(struct task *task, struct span name);
/* Puts its process into a cgroup. Its other threads follow with the next period. */
void tasks_move(struct task *task, struct span cgroup);
/* The task's labels, as an index into the recording's `threads`. */
uint32_t tasks_thread(struct task *task, struct recording *recording);
/* The process loses its code, as it does in an exec. */
void tasks_clear_code(struct process *process);
/* A process goes with its last task. */
void tasks_remove(struct tasks *tasks, struct task *task);
void tasks_release(struct tasks *tasks);
