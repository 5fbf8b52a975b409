/* A thread that looks at the suspended tasks of the recorded processes, again and again. What a
 * look finds is taken to hold until the next. It looks less often where that costs more. */
#pragma once

#include "record/sources/async/async_process.h"
#include "record/sources/source.h"

/* Task time that was spent at the end of a chain of awaits. */
struct task_time {
	uint64_t start_ns, weight;
	uint32_t chain;
	bool is_ready;
	pid_t pid, busy_tid; /* as in struct task_count */
	char process_name[16];
};

/* Borrows both. It finds the processes' programs and reads their debug info, which takes a while.
 */
struct task_watch *task_watch_new(const struct source_context *context,
				  struct async_programs *programs);
bool task_watch_start(struct task_watch *watch, struct error *err);
void task_watch_stop(struct task_watch *watch);
void task_watch_free(struct task_watch *watch);

/* Hands over the time from `start_ns` to `end_ns` that has not been handed over yet. `links` is
 * borrowed for the call. */
void task_watch_take(struct task_watch *watch, uint64_t start_ns, uint64_t end_ns,
		     void (*take)(void *context, const struct task_time *time,
				  const struct await_link *links),
		     void *context);
/* Not while it runs. */
const struct async_survey *task_watch_survey(const struct task_watch *watch);
