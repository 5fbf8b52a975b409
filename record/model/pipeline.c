#include "record/model/pipeline.h"

#include "record/model/options.h"
#include "record/model/period.h"
#include "record/model/unwind_pool.h"
#include "record/model/waits.h"
#include "symbols/generated/jit.h"
#include "symbols/generated/jit_source.h"

/* While a file is read, modules without a user are freed after so many exits. */
#define EXITS_PER_SWEEP 1024
/* Fewer samples are not worth a thread. */
#define SAMPLES_BEFORE_POOL 512
#define HUGE_PAGE_BYTES (2u << 20)

struct pipeline {
	struct recording *recording;
	struct stack_builder *builder;
	struct unwind_pool *pool;
	bool may_borrow;
	size_t borrowable_count;
	struct tasks tasks;
	struct waits waits; /* has the window */
	size_t exit_count;
	uint32_t saved_waker; /* in a file: the stack of the next sample's waker, plus one */
	struct event_sink forward;
	bool (*lets_pass)(void *context, const struct event *event);
	void *filter_context;
	void (*report_hole)(pid_t tid, uint64_t start, uint64_t end);
	struct hole_sink hole_relay;
};

struct pipeline *pipeline_new(struct recording *recording)
{
	struct pipeline *pipeline = mem_zalloc(1, sizeof *pipeline);
	pipeline->recording = recording;
	pipeline->builder = stack_builder_new(recording);
	pipeline->waits = (struct waits){.recording = recording, .end_ns = UINT64_MAX};
	return pipeline;
}

void pipeline_free(struct pipeline *pipeline)
{
	if (!pipeline)
		return;
	unwind_pool_free(pipeline->pool);
	tasks_release(&pipeline->tasks);
	stack_builder_free(pipeline->builder);
	free(pipeline);
}

void pipeline_set_window(struct pipeline *pipeline, uint64_t start_ns, uint64_t end_ns)
{
	pipeline->waits.start_ns = start_ns;
	pipeline->waits.end_ns = end_ns;
}

void pipeline_report_holes(struct pipeline *pipeline,
			   void (*report)(pid_t tid, uint64_t start, uint64_t end))
{
	pipeline->report_hole = report;
}

void pipeline_forward(struct pipeline *pipeline, struct event_sink sink)
{
	pipeline->forward = sink;
}

void pipeline_filter(struct pipeline *pipeline,
		     bool (*lets_pass)(void *context, const struct event *event), void *context)
{
	pipeline->lets_pass = lets_pass;
	pipeline->filter_context = context;
}

void pipeline_relay_holes(struct pipeline *pipeline, struct hole_sink relay)
{
	pipeline->hole_relay = relay;
}

void pipeline_tell_hole(struct pipeline *pipeline, pid_t tid, uint64_t start, uint64_t end)
{
	if (pipeline->report_hole)
		pipeline->report_hole(tid, start, end);
	if (pipeline->hole_relay.take)
		pipeline->hole_relay.take(pipeline->hole_relay.context, tid, start, end);
}

static bool in_window(const struct pipeline *pipeline, uint64_t time_ns)
{
	return time_ns >= pipeline->waits.start_ns && time_ns <= pipeline->waits.end_ns;
}

static struct task *task_of(struct pipeline *pipeline, const struct event *event)
{
	return tasks_get(&pipeline->tasks, event->pid, event->tid);
}

static uint32_t stack_of(struct pipeline *pipeline, struct task *task, const struct event *event)
{
	const struct event_sample *sample = &event->sample;
	struct recording_stack stack = stack_builder_walk(pipeline->builder, task->process, event);
	struct stack_hole hole = stack_builder_hole(pipeline->builder);
	if (hole.end)
		pipeline_tell_hole(pipeline, (pid_t)task->tid, hole.start, hole.end);
	stack.thread = tasks_thread(task, pipeline->recording);
	stack.cpu = sample->cpu;
	stack.layout = task->process->layout;
	stack.ready = sample->state == SAMPLE_READY;
	stack.blocked = sample->state == SAMPLE_WAIT_BEGINS || sample->state == SAMPLE_BLOCKED;
	stack.waker = stack.blocked ? pipeline->saved_waker : 0;
	pipeline->saved_waker = 0;
	return recording_stack(pipeline->recording, stack);
}

uint32_t pipeline_stack_of(struct pipeline *pipeline, const struct event *sample)
{
	return stack_of(pipeline, task_of(pipeline, sample), sample);
}

static void on_wake(struct pipeline *pipeline, const struct event *event)
{
	struct task *woken = tasks_find(&pipeline->tasks, event->sample.woken_tid);
	if (!event->sample.woken_tid)
		pipeline->saved_waker = 1 + pipeline_stack_of(pipeline, event);
	else if (woken && woken->wait.open)
		waits_wake(&pipeline->waits, woken, event, pipeline_stack_of(pipeline, event));
}

static void take_unwound(void *context, const struct unwind_job *job, struct recording_stack stack,
			 struct stack_hole hole)
{
	struct pipeline *pipeline = context;
	const struct event *event = &job->event;
	if (hole.end)
		pipeline_tell_hole(pipeline, (pid_t)event->tid, hole.start, hole.end);
	stack.thread = job->thread;
	stack.cpu = event->sample.cpu;
	stack.layout = job->layout;
	recording_add_sample(
		pipeline->recording,
		(struct recording_sample){event->time_ns, event->sample.weight,
					  recording_stack(pipeline->recording, stack)});
}

/* Waits and execs make one sample of a thread depend on the one before. */
static bool unwind_later(struct pipeline *pipeline, struct task *task, const struct event *event)
{
	struct recording *recording = pipeline->recording;
	const struct event_sample *sample = &event->sample;
	if (!pipeline->may_borrow || sample->state != SAMPLE_RUNNING || !sample->register_mask ||
	    sample->is_32_bit || task->process->in_exec || recording->options->wall ||
	    recording->options->off_cpu || !in_window(pipeline, event->time_ns))
		return false;
	if (++pipeline->borrowable_count == SAMPLES_BEFORE_POOL)
		pipeline->pool =
			unwind_pool_new(recording, pipeline->builder, take_unwound, pipeline);
	if (pipeline->pool)
		unwind_pool_add(pipeline->pool,
				&(struct unwind_job){*event, task->process->layout,
						     tasks_thread(task, recording)});
	return pipeline->pool;
}

void pipeline_lend(struct pipeline *pipeline, bool may_borrow)
{
	pipeline->may_borrow = may_borrow;
}

void pipeline_settle(struct pipeline *pipeline)
{
	unwind_pool_settle(pipeline->pool);
}

static void on_sample(struct pipeline *pipeline, const struct event *event)
{
	const struct event_sample *sample = &event->sample;
	struct task *task = task_of(pipeline, event);
	if (unwind_later(pipeline, task, event))
		return;
	if (sample->state == SAMPLE_WAIT_BEGINS) {
		waits_begin_at(&pipeline->waits, task, event, stack_of(pipeline, task, event));
		return;
	}
	waits_end(&pipeline->waits, task, event->time_ns);
	if (in_window(pipeline, event->time_ns))
		waits_count(&pipeline->waits, task, event, stack_of(pipeline, task, event));
}

static void on_switch(struct pipeline *pipeline, const struct event *event)
{
	struct task *task = tasks_find(&pipeline->tasks, event->tid);
	if (task)
		waits_switch(&pipeline->waits, task, event);
}

/* Threads and address spaces */

/* NULL if the mapping holds generated code. */
static struct module *open_file(struct recording *recording, const struct event *event,
				const char *path)
{
	const struct event_mmap *map = &event->mmap;
	if (event_mmap_is_anonymous(map))
		return NULL;
	struct module_request request = {
		.path = path,
		.build_id = event_mmap_build_id(map),
		.inode = map->inode,
		.pid = recording->live ? (int)event->pid : 0,
		.start = map->start,
		.end = map->end,
		.former_pid = recording->live ? 0 : (int)event->pid,
		.has_fd = map->has_fd,
		.fd = map->fd,
	};
	struct module *module = catalogue_open(recording->catalogue, &request);
	/* A memory file may hold a whole binary, but more often a runtime compiles into it. */
	if (!span_starts(map->path, "/memfd:") || module_machine(module))
		return module;
	module_unref(module);
	return NULL;
}

static struct module *jit_of(struct recording *recording, struct process *process)
{
	if (!process->jit)
		process->jit =
			catalogue_jit(recording->catalogue, (int)process->pid, recording->live);
	return process->jit;
}

struct module *pipeline_jit(struct pipeline *pipeline, pid_t pid)
{
	struct process *process = tasks_find_process(&pipeline->tasks, (uint32_t)pid);
	return process ? process->jit : NULL;
}

/* A server may copy its code to huge pages, and put those in the file's place. No program unloads
 * itself, and a library's addresses are not used again in whole huge pages by chance. */
static bool is_moved_code(const struct process *process, const struct event_mmap *map)
{
	struct address_space space = layout_view(process->layout);
	bool is_huge = (map->start | map->end) % HUGE_PAGE_BYTES == 0;
	const struct module *program = NULL;
	for (size_t i = 0; i < space.mappings.count; i++) {
		const struct mapping *known = &space.mappings.items[i];
		if (module_kind(known->module) == MODULE_JIT)
			continue;
		program = program ? program : known->module;
		if (known->module == program
			    ? map->start < known->end && known->start < map->end
			    : is_huge && known->start <= map->start && map->end <= known->end)
			return true;
		if (!is_huge && known->module != program)
			break;
	}
	return false;
}

static void map_code(struct recording *recording, struct process *process,
		     const struct event *event, const char *path)
{
	const struct event_mmap *map = &event->mmap;
	if (event_mmap_is_anonymous(map) && is_moved_code(process, map))
		return;
	struct module *file = open_file(recording, event, path);
	struct mapping mapping = {map->start, map->end, file};
	if (file) {
		mapping.bias = map->start - module_elf_vaddr(file, map->file_offset);
		mapping.file_bias = map->start - map->file_offset;
		mapping.inode = map->inode;
		mapping.is_deleted = span_ends(map->path, " (deleted)");
	} else {
		mapping.module = jit_of(recording, process);
	}
	layout_map(&process->layout, mapping);
	module_unref(file);
}

static void on_mmap(struct pipeline *pipeline, const struct event *event)
{
	struct recording *recording = pipeline->recording;
	if (event->pid == EVENT_KERNEL_PID)
		return;
	struct process *process = task_of(pipeline, event)->process;
	char *path = mem_format("%.*s", SPAN_ARG(event->mmap.path));
	if (jit_source_is_dump(path)) {
		jit_add_dump(jit_of(recording, process), path);
		recording_add_event(recording, event);
	} else {
		map_code(recording, process, event, path);
	}
	free(path);
}

static void remove_task(struct pipeline *pipeline, struct task *task, uint64_t time_ns)
{
	waits_settle(&pipeline->waits, task, time_ns);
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

static void on_comm(struct pipeline *pipeline, const struct event *event)
{
	struct task *task = task_of(pipeline, event);
	tasks_rename(task, event->comm.name);
	if (event->comm.exec) {
		remove_siblings(pipeline, task, event->time_ns);
		tasks_clear_code(task->process);
		task->process->in_exec = true;
		task->last_running_stack = RECORDING_NONE;
	}
}

static void forget_module(void *context, struct module *module)
{
	struct pipeline *pipeline = context;
	stack_builder_forget(pipeline->builder, module);
	unwind_pool_forget(pipeline->pool, module);
}

static void free_unused_modules(struct pipeline *pipeline)
{
	pipeline_settle(pipeline);
	catalogue_sweep(pipeline->recording->catalogue, forget_module, pipeline);
}

static void on_exit_event(struct pipeline *pipeline, const struct event *event)
{
	struct task *task = tasks_find(&pipeline->tasks, event->tid);
	if (task)
		remove_task(pipeline, task, event->time_ns);
	if (++pipeline->exit_count % EXITS_PER_SWEEP == 0)
		free_unused_modules(pipeline);
}

/* A child goes on generating code into the memory that it has inherited, and names it itself. */
static void inherit_generated_code(struct recording *recording, struct process *child,
				   const struct process *parent, uint64_t time_ns)
{
	struct module *own = jit_of(recording, child);
	jit_inherit(own, parent->jit, time_ns);
	struct address_space space = layout_view(parent->layout);
	for (size_t i = 0; i < space.mappings.count; i++) {
		struct mapping mapping = space.mappings.items[i];
		mapping.module = own;
		if (space.mappings.items[i].module == parent->jit)
			layout_map(&child->layout, mapping);
	}
}

static void on_fork(struct pipeline *pipeline, const struct event *event)
{
	struct task *task = task_of(pipeline, event);
	struct task *parent = tasks_find(&pipeline->tasks, event->parent.tid);
	if (parent && parent->name && parent != task)
		tasks_rename(task, span_of(parent->name));
	struct process *from = tasks_find_process(&pipeline->tasks, event->parent.pid);
	if (from && from != task->process && event->pid == event->tid && !event->parent.is_past) {
		layout_unref(task->process->layout);
		task->process->layout = layout_ref(from->layout);
		if (from->jit && !task->process->jit)
			inherit_generated_code(pipeline->recording, task->process, from,
					       event->time_ns);
		if (from->cgroup)
			tasks_move(task, span_of(from->cgroup));
	}
}

/* A filter may push events of its own, which nobody has lent. */
static bool passes_filter(struct pipeline *pipeline, const struct event *event)
{
	bool may_borrow = pipeline->may_borrow;
	pipeline->may_borrow = false;
	bool passes = pipeline->lets_pass(pipeline->filter_context, event);
	pipeline->may_borrow = may_borrow;
	return passes;
}

void pipeline_push(struct pipeline *pipeline, const struct event *event)
{
	struct recording *recording = pipeline->recording;
	if (pipeline->lets_pass && !passes_filter(pipeline, event))
		return;
	if (pipeline->forward.take) {
		event_emit(pipeline->forward, event);
		return;
	}
	switch (event->kind) {
	case EVENT_SAMPLE:
		(event->sample.state == SAMPLE_WAKES ? on_wake : on_sample)(pipeline, event);
		return;
	case EVENT_SWITCH:
		on_switch(pipeline, event);
		return;
	case EVENT_MMAP:
		on_mmap(pipeline, event);
		return;
	case EVENT_CGROUP:
		tasks_move(task_of(pipeline, event), event->comm.name);
		return;
	case EVENT_COMM:
		on_comm(pipeline, event);
		break;
	case EVENT_FORK:
		on_fork(pipeline, event);
		break;
	case EVENT_EXIT:
		on_exit_event(pipeline, event);
		break;
	case EVENT_LOST:
		if (event->time_ns < pipeline->waits.start_ns)
			return;
		recording->lost_count += event->lost_count;
		break;
	}
	recording_add_event(recording, event);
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

static void renumber(struct pipeline *pipeline, const struct recording *period)
{
	struct importer importer = importer_new(pipeline->recording, period);
	for (size_t i = 0; i < pipeline->tasks.all.count; i++) {
		struct task *task = pipeline->tasks.all.items[i];
		bool shows_waits = task->wait.open || task->wait.has_switched;
		task->thread = RECORDING_NONE;
		task->wait.stack = importer_stack(&importer, task->wait.open ? task->wait.stack
									     : RECORDING_NONE);
		if (task->wait.open && task->wait.waker)
			task->wait.waker = 1 + importer_stack(&importer, task->wait.waker - 1);
		task->last_running_stack = importer_stack(
			&importer, shows_waits ? task->last_running_stack : RECORDING_NONE);
	}
	importer_release(&importer);
	stack_builder_start_anew(pipeline->builder);
}

struct recording *pipeline_cut(struct pipeline *pipeline, uint64_t end_ns, bool keep_indexes)
{
	pipeline_settle(pipeline);
	for (size_t i = 0; i < pipeline->tasks.all.count; i++)
		waits_split(&pipeline->waits, pipeline->tasks.all.items[i], end_ns);
	struct recording *period =
		(keep_indexes ? period_copy : period_cut)(pipeline->recording, end_ns);
	if (!keep_indexes)
		renumber(pipeline, period);
	free_unused_modules(pipeline);
	return period;
}

void pipeline_finish(struct pipeline *pipeline, uint64_t end_ns)
{
	pipeline_settle(pipeline);
	for (size_t i = 0; i < pipeline->tasks.all.count; i++)
		waits_settle(&pipeline->waits, pipeline->tasks.all.items[i], end_ns);
	waits_note(&pipeline->waits);
}
