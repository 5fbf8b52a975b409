#include "record/model/tasks.h"

#include <stdio.h>

struct task *tasks_find(const struct tasks *tasks, uint32_t tid)
{
	uint32_t index = intmap_get(&tasks->by_tid, tid);
	return index == INTMAP_NONE ? NULL : tasks->all.items[index];
}

struct process *tasks_find_process(const struct tasks *tasks, uint32_t pid)
{
	uint32_t index = intmap_get(&tasks->by_pid, pid);
	return index == INTMAP_NONE ? NULL : tasks->processes.items[index];
}

struct task *tasks_get(struct tasks *tasks, uint32_t pid, uint32_t tid)
{
	struct task *task = tasks_find(tasks, tid);
	if (task && task->process->pid == pid)
		return task;
	if (task) /* its exit was lost, and the number has been used again */
		tasks_remove(tasks, task);

	struct process *process = tasks_find_process(tasks, pid);
	if (!process) {
		process = mem_zalloc(1, sizeof *process);
		process->pid = pid;
		process->layout = layout_new();
		intmap_put(&tasks->by_pid, pid, (uint32_t)tasks->processes.count);
		ARRAY_PUSH(&tasks->processes, process);
	}
	process->thread_count++;
	task = mem_alloc(1, sizeof *task);
	*task = (struct task){.tid = tid,
			      .process = process,
			      .thread = RECORDING_NONE,
			      .last_running_stack = RECORDING_NONE};
	intmap_put(&tasks->by_tid, tid, (uint32_t)tasks->all.count);
	ARRAY_PUSH(&tasks->all, task);
	return task;
}

static void replace_string(char **string, struct span text)
{
	char *old = *string;
	*string = mem_strndup(text.ptr, text.len);
	free(old);
}

void tasks_rename(struct task *task, struct span name)
{
	if (task->tid == task->process->pid)
		replace_string(&task->process->name, name);
	replace_string(&task->name, name);
	task->thread = RECORDING_NONE;
}

void tasks_move(struct task *task, struct span cgroup)
{
	replace_string(&task->process->cgroup, cgroup);
	task->thread = RECORDING_NONE;
}

uint32_t tasks_thread(struct task *task, struct recording *recording)
{
	if (task->thread == RECORDING_NONE) {
		const struct process *process = task->process;
		char numbered[16];
		snprintf(numbered, sizeof numbered, ":%d", (int)task->tid);
		const char *name = task->name ? task->name : task->tid ? numbered : "swapper";
		struct recording_thread labels = {process->pid, task->tid, name, process->name,
						  process->cgroup};
		task->thread = recording_labels(recording, labels, false);
	}
	return task->thread;
}

static void release_code(struct process *process)
{
	layout_unref(process->layout);
	if (process->jit)
		module_process_ended(process->jit);
	module_unref(process->jit);
}

void tasks_clear_code(struct process *process)
{
	release_code(process);
	process->layout = layout_new();
	process->jit = NULL;
}

static void remove_process(struct tasks *tasks, struct process *process)
{
	uint32_t index = intmap_get(&tasks->by_pid, process->pid);
	struct process *last = tasks->processes.items[--tasks->processes.count];
	tasks->processes.items[index] = last;
	intmap_put(&tasks->by_pid, last->pid, index);
	intmap_remove(&tasks->by_pid, process->pid);
	release_code(process);
	free(process->name);
	free(process->cgroup);
	free(process);
}

void tasks_remove(struct tasks *tasks, struct task *task)
{
	uint32_t index = intmap_get(&tasks->by_tid, task->tid);
	struct task *last = tasks->all.items[--tasks->all.count];
	tasks->all.items[index] = last;
	intmap_put(&tasks->by_tid, last->tid, index);
	intmap_remove(&tasks->by_tid, task->tid);
	if (--task->process->thread_count == 0)
		remove_process(tasks, task->process);
	free(task->name);
	free(task);
}

void tasks_release(struct tasks *tasks)
{
	while (tasks->all.count)
		tasks_remove(tasks, tasks->all.items[tasks->all.count - 1]);
	free(tasks->all.items);
	free(tasks->processes.items);
	intmap_release(&tasks->by_tid);
	intmap_release(&tasks->by_pid);
	*tasks = (struct tasks){0};
}
