/* One piece of work that runs beside its caller, if there is a processor and a thread for it. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>

struct task {
	void (*work)(void *context);
	void *context;
	pthread_t thread;
	bool threaded;
	cpu_set_t processors;
};

/* `task` must stay where it is until task_finish(), which returns once the work is done. */
void task_start(struct task *task, void (*work)(void *context), void *context);
/* The same with a thread, however many processors there are. If there is none to be had it gives
 * false, and then the task need not be finished. */
bool task_start_thread(struct task *task, void (*work)(void *context), void *context);
void task_finish(struct task *task);
