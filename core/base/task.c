#include "core/base/task.h"

#include "core/base/self.h"

static void *run(void *argument)
{
	struct task *task = argument;
	if (CPU_COUNT(&task->processors))
		sched_setaffinity(0, sizeof task->processors, &task->processors);
	task->work(task->context);
	return NULL;
}

/* The kernel often queues a new thread behind its creator, and moves it only some milliseconds
 * later. That is as long as most tasks take, so the thread starts on any other processor. */
static bool start_elsewhere(struct task *task)
{
#ifdef __GLIBC__
	int here = sched_getcpu();
	if (here < 0 || sched_getaffinity(0, sizeof task->processors, &task->processors) != 0)
		return false;
	cpu_set_t others = task->processors;
	CPU_CLR(here, &others);
	pthread_attr_t attributes;
	if (pthread_attr_init(&attributes) != 0)
		return false;
	bool started = pthread_attr_setaffinity_np(&attributes, sizeof others, &others) == 0 &&
		       pthread_create(&task->thread, &attributes, run, task) == 0;
	pthread_attr_destroy(&attributes);
	return started;
#else
	(void)task; /* musl cannot place a thread before it starts. */
	return false;
#endif
}

bool task_start_thread(struct task *task, void (*work)(void *context), void *context)
{
	*task = (struct task){work, context};
	task->threaded =
		start_elsewhere(task) || pthread_create(&task->thread, NULL, run, task) == 0;
	return task->threaded;
}

void task_start(struct task *task, void (*work)(void *context), void *context)
{
	*task = (struct task){work, context};
	if (self_processor_count() > 1)
		task_start_thread(task, work, context);
}

void task_finish(struct task *task)
{
	if (task->threaded)
		pthread_join(task->thread, NULL);
	else
		task->work(task->context);
}
