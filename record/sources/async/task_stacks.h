/* Makes stacks of tasks: from chains of awaits, and from the stacks of threads that poll a task.
 * Both begin with the task's futures under the same names, so they join in one graph. */
#pragma once

#include "record/model/period.h"
#include "record/sources/async/task_watch.h"

/* Borrows the programs. One thread at a time. */
struct task_stacks *task_stacks_new(struct catalogue *catalogue, struct async_programs *programs);
void task_stacks_free(struct task_stacks *stacks);

/* Adds the samples of `threads`, a period, that were taken within a task. */
void task_stacks_add_running(struct task_stacks *stacks, struct recording *into,
			     const struct recording *threads);
/* For the same period, afterwards. */
void task_stacks_add_suspended(struct task_stacks *stacks, struct recording *into,
			       const struct task_time *time, const struct await_link *links);
/* Whether a thread ever polled a task while the future of its block_on() waited. */
bool task_stacks_saw_task_in_block_on(const struct task_stacks *stacks);
