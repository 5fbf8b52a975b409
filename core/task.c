#include "core/task.h"

#include "core/self.h"

static void *run(void *argument)
{
	struct task *task = argument;
	task->work(task->context);
	return NULL;
}

void task_start(struct task *task, void (*work)(void *context), void *context)
{
	*task = (struct task){work, context};
	task->threaded =
		self_processor_count() > 1 && pthread_create(&task->thread, NULL, run, task) == 0;
}

void task_finish(struct task *task)
{
	if (task->threaded)
		pthread_join(task->thread, NULL);
	else
		run(task);
}
