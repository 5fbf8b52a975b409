#include "record/model/pipeline.h"

#include "record/model/options.h"
#include "record/model/stack_builder.h"

#include <stdio.h>

/* A share of the time that is worth a note. */
#define NOTABLE_PERCENT 10

struct pipeline {
	struct recording *recording;
	struct stack_builder *builder;
	struct tasks tasks;
	uint64_t start_ns, end_ns;
	/* Time that threads spent ready to run, and in waits whose stack was not seen. */
	uint64_t ready_ns, unplaced_ns;
	void (*report_hole)(pid_t tid, uint64_t start, uint64_t end);
};

struct pipeline *pipeline_new(struct recording *recording)
{
	struct pipeline *pipeline = mem_zalloc(1, sizeof *pipeline);
	pipeline->recording = recording;
	pipeline->builder = stack_builder_new(recording);
	pipeline->end_ns = UINT64_MAX;
	return pipeline;
}

void pipeline_free(struct pipeline *pipeline)
{
	if (!pipeline)
		return;
	tasks_release(&pipeline->tasks);
	stack_builder_free(pipeline->builder);
	free(pipeline);
}

void pipeline_set_window(struct pipeline *pipeline, uint64_t start_ns, uint64_t end_ns)
{
	pipeline->start_ns = start_ns;
	pipeline->end_ns = end_ns;
}

void pipeline_report_holes(struct pipeline *pipeline,
			   void (*report)(pid_t tid, uint64_t start, uint64_t end))
{
	pipeline->report_hole = report;
}

static bool in_window(const struct pipeline *pipeline, uint64_t time_ns)
{
	return time_ns >= pipeline->start_ns && time_ns <= pipeline->end_ns;
}

static struct task *task_of(struct pipeline *pipeline, const struct event *event)
{
	return tasks_get(&pipeline->tasks, event->pid, event->tid);
}

static uint32_t thread_of(struct pipeline *pipeline, struct task *task)
{
	if (task->thread == RECORDING_NONE) {
		char numbered[16];
		snprintf(numbered, sizeof numbered, ":%d", (int)task->tid);
		const char *name = task->name ? task->name : task->tid ? numbered : "swapper";
		task->thread = recording_thread(pipeline->recording, task->process->pid, task->tid,
						span_of(name));
	}
	return task->thread;
}

static uint32_t stack_of(struct pipeline *pipeline, struct task *task,
			 const struct event_sample *sample)
{
	struct recording_stack stack = stack_builder_walk(pipeline->builder, task->process, sample);
	struct stack_hole hole = stack_builder_hole(pipeline->builder);
	if (hole.end && pipeline->report_hole)
		pipeline->report_hole((pid_t)task->tid, hole.start, hole.end);
	stack.thread = thread_of(pipeline, task);
	stack.blocked = sample->state != SAMPLE_RUNNING;
	return recording_stack(pipeline->recording, stack);
}

uint32_t pipeline_stack_of(struct pipeline *pipeline, const struct event *sample)
{
	return stack_of(pipeline, task_of(pipeline, sample), &sample->sample);
}

/* Waits
 *
 * With privilege a sample comes just before each switch off the processor. Without, it comes some
 * time into the wait, and a short wait is over before anyone looks. The time of such waits goes to
 * the thread's next wait that is seen, which makes that one a sample of them all. */

static void add_time(struct pipeline *pipeline, uint64_t time_ns, uint64_t length_ns,
		     uint32_t stack)
{
	if (length_ns)
		recording_add_sample(pipeline->recording,
				     (struct recording_sample){time_ns, length_ns, stack});
}

/* A thread that is ready but has no processor is not blocked: on a quiet machine it would run. */
static void count_preemption(struct pipeline *pipeline, struct task *task, uint64_t since_ns,
			     uint64_t length_ns)
{
	struct recording *recording = pipeline->recording;
	uint32_t stack = task->last_running_stack;
	if (task->wait.stack != RECORDING_NONE) {
		struct recording_stack running = recording->stacks.items[task->wait.stack];
		running.blocked = false;
		stack = recording_stack(recording, running);
	}
	pipeline->ready_ns += length_ns;
	if (stack == RECORDING_NONE)
		task->unplaced_ready_ns += length_ns;
	else
		add_time(pipeline, since_ns, length_ns, stack);
}

static void end_wait(struct pipeline *pipeline, struct task *task, uint64_t time_ns)
{
	struct wait *wait = &task->wait;
	if (!wait->open)
		return;
	wait->open = false;
	uint64_t from_ns =
		wait->since_ns > pipeline->start_ns ? wait->since_ns : pipeline->start_ns;
	uint64_t to_ns = time_ns < pipeline->end_ns ? time_ns : pipeline->end_ns;
	if (to_ns <= from_ns)
		return;
	uint64_t length_ns = to_ns - from_ns;
	if (wait->preempted) {
		if (pipeline->recording->options->wall)
			count_preemption(pipeline, task, from_ns, length_ns);
	} else if (wait->stack == RECORDING_NONE) {
		task->unplaced_wait_ns += length_ns;
		pipeline->unplaced_ns += length_ns;
	} else {
		add_time(pipeline, from_ns, length_ns + task->unplaced_wait_ns, wait->stack);
		task->unplaced_wait_ns = 0;
	}
}

static void begin_wait(struct task *task, uint64_t time_ns)
{
	if (!task->wait.open)
		task->wait = (struct wait){true, false, time_ns, RECORDING_NONE};
}

static void add_time_without_frames(struct pipeline *pipeline, struct task *task, uint64_t time_ns,
				    uint64_t length_ns, bool blocked)
{
	if (!length_ns)
		return;
	struct recording_stack stack = {
		.thread = thread_of(pipeline, task), .leaf = RECORDING_NONE, .blocked = blocked};
	add_time(pipeline, time_ns, length_ns, recording_stack(pipeline->recording, stack));
}

static void settle_waits(struct pipeline *pipeline, struct task *task, uint64_t time_ns)
{
	end_wait(pipeline, task, time_ns);
	add_time_without_frames(pipeline, task, time_ns, task->unplaced_wait_ns, true);
	add_time_without_frames(pipeline, task, time_ns, task->unplaced_ready_ns, false);
	task->unplaced_wait_ns = task->unplaced_ready_ns = 0;
}

static void on_switch(struct pipeline *pipeline, const struct event *event)
{
	const struct record_options *options = pipeline->recording->options;
	struct task *task = tasks_find(&pipeline->tasks, event->tid);
	if (!task)
		return;
	if (!event->change.out) {
		end_wait(pipeline, task, event->time_ns);
	} else if (options->wall || options->off_cpu) {
		begin_wait(task, event->time_ns);
		/* Copying the stack before the switch takes time, which the thread's clock counts.
		 */
		if (!task->wait.has_switched)
			task->wait.since_ns = event->time_ns;
		task->wait.has_switched = true;
		task->wait.preempted = event->change.preempted;
	}
}

static void on_sample(struct pipeline *pipeline, const struct event *event)
{
	const struct event_sample *sample = &event->sample;
	struct task *task = task_of(pipeline, event);
	if (sample->state == SAMPLE_WAIT_BEGINS) {
		if (task->wait.stack != RECORDING_NONE)
			end_wait(pipeline, task, event->time_ns);
		begin_wait(task, event->time_ns);
		task->wait.stack = stack_of(pipeline, task, sample);
		return;
	}
	end_wait(pipeline, task, event->time_ns);
	if (!in_window(pipeline, event->time_ns))
		return;
	struct recording_sample counted = {event->time_ns, sample->weight,
					   stack_of(pipeline, task, sample)};
	if (sample->state == SAMPLE_RUNNING) {
		task->last_running_stack = counted.stack;
		counted.weight += task->unplaced_ready_ns;
		task->unplaced_ready_ns = 0;
	}
	recording_add_sample(pipeline->recording, counted);
}

/* Threads and address spaces */

static bool is_anonymous(struct span path)
{
	static const char *const prefixes[] = {"//anon", "[anon",  "/anon_hugepage", "/dev/zero",
					       "[heap]", "[stack", "/SYSV"};
	for (size_t i = 0; i < COUNT_OF(prefixes); i++)
		if (span_starts(path, prefixes[i]))
			return true;
	return !path.len;
}

/* NULL if the mapping holds generated code. */
static struct module *open_file(struct recording *recording, const struct event *event)
{
	const struct event_mmap *map = &event->mmap;
	if (is_anonymous(map->path))
		return NULL;
	struct module_request request = {
		.path = map->path.ptr,
		.build_id = event_mmap_build_id(map),
		.inode = map->inode,
		.pid = recording->live ? (int)event->pid : 0,
		.start = map->start,
		.end = map->end,
		.former_pid = recording->live ? 0 : (int)event->pid,
	};
	struct module *module = catalogue_open(recording->catalogue, &request);
	/* A memory file may hold a whole binary, but more often a runtime compiles into it. */
	return span_starts(map->path, "/memfd:") && !module_machine(module) ? NULL : module;
}

static void on_mmap(struct pipeline *pipeline, struct event *event)
{
	struct recording *recording = pipeline->recording;
	struct event_mmap *map = &event->mmap;
	map->path = span_of(recording_keep(recording, map->path));
	if (event->pid == EVENT_KERNEL_PID)
		return;

	struct process *process = task_of(pipeline, event)->process;
	struct mapping mapping = {map->start, map->end, open_file(recording, event), 0};
	if (mapping.module) {
		mapping.bias = map->start - module_elf_vaddr(mapping.module, map->file_offset);
		event_mmap_set_build_id(map, module_build_id(mapping.module));
	} else {
		if (!process->jit)
			process->jit = catalogue_jit(recording->catalogue, (int)event->pid,
						     recording->live);
		mapping.module = process->jit;
	}
	address_space_map(&process->space, mapping);
}

static void remove_task(struct pipeline *pipeline, struct task *task, uint64_t time_ns)
{
	settle_waits(pipeline, task, time_ns);
	tasks_remove(&pipeline->tasks, task);
}

/* A thread that calls exec takes over the leader's id, and its own never exits. */
static void remove_siblings(struct pipeline *pipeline, struct task *task, uint64_t time_ns)
{
	for (size_t i = pipeline->tasks.all.count; task->process->thread_count > 1 && i-- > 0;) {
		struct task *other = pipeline->tasks.all.items[i];
		if (other != task && other->process == task->process)
			remove_task(pipeline, other, time_ns);
	}
}

static void on_comm(struct pipeline *pipeline, struct event *event)
{
	struct task *task = task_of(pipeline, event);
	task->name = recording_keep(pipeline->recording, event->comm.name);
	task->thread = RECORDING_NONE;
	event->comm.name = span_of(task->name);
	if (event->comm.exec) {
		remove_siblings(pipeline, task, event->time_ns);
		address_space_release(&task->process->space);
		task->process->jit = NULL;
		task->process->in_exec = true;
		task->last_running_stack = RECORDING_NONE;
	}
}

static void on_exit_event(struct pipeline *pipeline, const struct event *event)
{
	struct task *task = tasks_find(&pipeline->tasks, event->tid);
	if (task)
		remove_task(pipeline, task, event->time_ns);
}

static void on_fork(struct pipeline *pipeline, const struct event *event)
{
	struct task *task = task_of(pipeline, event);
	struct task *parent = tasks_find(&pipeline->tasks, event->parent.tid);
	if (parent) {
		task->name = parent->name;
		task->thread = RECORDING_NONE;
	}
	struct process *from = tasks_find_process(&pipeline->tasks, event->parent.pid);
	if (from && from != task->process && event->pid == event->tid && !event->parent.is_past)
		address_space_copy(&task->process->space, &from->space);
}

void pipeline_push(struct pipeline *pipeline, const struct event *event)
{
	struct recording *recording = pipeline->recording;
	/* The history's copy comes to point at strings that the recording keeps. */
	struct event kept = *event;
	switch (event->kind) {
	case EVENT_SAMPLE:
		on_sample(pipeline, event);
		return;
	case EVENT_SWITCH:
		on_switch(pipeline, event);
		return;
	case EVENT_MMAP:
		on_mmap(pipeline, &kept);
		break;
	case EVENT_COMM:
		on_comm(pipeline, &kept);
		break;
	case EVENT_FORK:
		on_fork(pipeline, event);
		break;
	case EVENT_EXIT:
		on_exit_event(pipeline, event);
		break;
	case EVENT_LOST:
		if (event->time_ns < pipeline->start_ns)
			return;
		recording->lost_count += event->lost_count;
		break;
	}
	if (recording->keep_samples)
		ARRAY_PUSH(&recording->history, kept);
}

static void take(void *pipeline, const struct event *event)
{
	pipeline_push(pipeline, event);
}

struct event_sink pipeline_sink(struct pipeline *pipeline)
{
	return (struct event_sink){take, pipeline};
}

bool pipeline_has_process(const struct pipeline *pipeline, bool (*test)(pid_t pid))
{
	for (size_t i = 0; i < pipeline->tasks.processes.count; i++)
		if (test((pid_t)pipeline->tasks.processes.items[i]->pid))
			return true;
	return false;
}

void pipeline_finish(struct pipeline *pipeline, uint64_t end_ns)
{
	struct recording *recording = pipeline->recording;
	for (size_t i = 0; i < pipeline->tasks.all.count; i++)
		settle_waits(pipeline, pipeline->tasks.all.items[i], end_ns);
	if (!recording->total_weight)
		return;

	double ready = 100.0 * (double)pipeline->ready_ns / (double)recording->total_weight;
	if (ready >= NOTABLE_PERCENT)
		recording_note(recording,
			       "For %.0f%% of the time, threads were ready to run but had no "
			       "processor. That counts as running.",
			       ready);
	double unplaced = 100.0 * (double)pipeline->unplaced_ns / (double)recording->total_weight;
	if (unplaced >= NOTABLE_PERCENT)
		recording_note(recording,
			       "%.0f%% of the time was in waits that ended before their stack was "
			       "read, and counts towards the thread's next wait. %s",
			       unplaced,
			       recording->lost_count ? "Their samples were lost."
						     : "With --root every wait has its own stack.");
}
