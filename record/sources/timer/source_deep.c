/* Perf events, and another sampler for the stacks that do not fit in the kernel's copy: a command's
 * own timers, or else ptrace, once a process has shown that it needs it.
 *
 * A cut stack is never completed from another sample. Instead, one rule about the stack pointer
 * says whose each moment is, and both samplers' samples are put to it. Each keeps an unbiased
 * measure of its own part of the time, so nothing counts twice and the shares do not change. */
#include "core/base/self.h"
#include "record/model/remedies.h"
#include "record/process/procfs.h"
#include "record/runtime/timer/timer_channel.h"
#include "record/sources/channel/roster.h"
#include "record/sources/perf/perf_plan.h"
#include "record/sources/ptrace/memory_map.h"
#include "record/sources/ptrace/source_ptrace.h"
#include "record/sources/timer/timer_fit.h"

/* A record holds 64 KiB, with the kernel's chain and the registers. */
#define SHALLOW_BYTES (60u << 10)
/* So many cut samples make it worth stopping a process, until it has had none for so long. */
#define ENOUGH_CUT_SAMPLES 3
#define SHALLOW_SPELL_NS 2000000000u
/* The mappings of a process with no more are not worth reading, without a cause. */
#define BRIEF_PROCESS_SAMPLES 20

struct timed_thread {
	uint32_t pid, tid;
	struct timer_reach reach; /* all zeros once it has no timer */
};

struct thread_change {
	uint64_t time_ns;
	struct timed_thread thread; /* a `tid` of 0 stands for all the process's threads */
};

/* A process without timers that has given a sample. */
struct held_process {
	pid_t pid;
	struct memory_map map;
	uint64_t sample_count;
	unsigned cut_count;
	bool is_adopted, was_refused;
	uint64_t from_ns,
		until_ns; /* when ptrace had the deep stacks; `from_ns` is 0 before that */
	uint64_t last_deep_ns;
};

struct deep_source {
	struct source_context *context;
	void *perf, *ptrace;
	bool ptrace_has_failed;
	enum {
		FROM_PERF,
		FROM_PTRACE,
		FROM_QUEUE
	} origin; /* of the events being pushed */
	struct event_queue
		*queue; /* the other samplers' samples, to be merged with perf's events */

	struct channel_reader *reader; /* NULL unless the command has timers */
	struct roster *roster;
	ARRAY(struct thread_change) changes;
	size_t applied_count;
	ARRAY(struct timed_thread) threads;
	struct intmap by_tid;
	uint64_t lost_count, read_ns;

	ARRAY(struct held_process) held;
	struct buffer scratch;
};

/* 0 if the sample has none. */
static uint64_t stack_pointer_of(const struct event_sample *sample)
{
	struct registers registers = {0};
	if (sample->register_mask && !sample->is_32_bit)
		registers_from_perf(&registers, arch_native(), sample->register_mask,
				    sample->registers);
	return registers.value[arch_native()->sp];
}

/* Timers */

static void remove_thread(struct deep_source *source, uint32_t index)
{
	struct timed_thread *thread = &source->threads.items[index];
	intmap_remove(&source->by_tid, thread->tid);
	*thread = source->threads.items[--source->threads.count];
	if (index < source->threads.count)
		intmap_put(&source->by_tid, thread->tid, index);
}

static void apply_change(struct deep_source *source, struct timed_thread thread)
{
	for (size_t i = source->threads.count; !thread.tid && i-- > 0;)
		if (source->threads.items[i].pid == thread.pid)
			remove_thread(source, (uint32_t)i);
	if (intmap_get(&source->by_tid, thread.tid) != INTMAP_NONE)
		remove_thread(source, intmap_get(&source->by_tid, thread.tid));
	if (thread.reach.stack_top) {
		intmap_put(&source->by_tid, thread.tid, (uint32_t)source->threads.count);
		ARRAY_PUSH(&source->threads, thread);
	}
}

static void take_record(struct deep_source *source, const struct channel_record *record)
{
	const struct timer_thread *thread = (const struct timer_thread *)record;
	struct thread_change change = {record->time_ns, {record->pid, record->tid}};
	struct event event = {EVENT_SAMPLE, record->pid, record->tid, record->time_ns,
			      .sample.weight = record->value};
	if (record->kind == TIMER_SAMPLE) {
		if (channel_record_stack(record, &((const struct timer_sample *)record)->stack,
					 &event.sample))
			source_enqueue(source->queue, &event);
		return;
	}
	if (record->kind == TIMER_THREAD && record->size >= sizeof *thread)
		change.thread.reach = thread->reach;
	else if (record->kind == TIMER_PAUSED)
		change.thread.tid = 0;
	else if (record->kind != TIMER_THREAD_ENDED)
		return;
	ARRAY_PUSH(&source->changes, change);
}

/* A thread in another PID namespace cannot be matched with perf's, so it is left to ptrace. */
static void read_timers(struct deep_source *source)
{
	const struct source_context *context = source->context;
	size_t done = source->applied_count;
	if (done && (source->changes.count -= done))
		memmove(source->changes.items, source->changes.items + done,
			source->changes.count * sizeof *source->changes.items);
	source->applied_count = 0;
	source->read_ns = self_now_ns();

	struct channel_batch batch = channel_reader_take(source->reader);
	roster_translate(source->roster, batch);
	for (const struct channel_record *record; (record = channel_next_record(&batch));)
		if (record->pid && record->tid < ROSTER_FIRST_MADE_UP_ID &&
		    (!context->options->no_children ||
		     pid_list_has(&context->pids, (pid_t)record->pid)))
			take_record(source, record);
	uint64_t lost_count = channel_reader_memory(source->reader)->lost_count;
	if (lost_count > source->lost_count)
		event_queue_add(source->queue,
				&(struct event){EVENT_LOST, .time_ns = self_now_ns(),
						.lost_count = lost_count - source->lost_count});
	source->lost_count = lost_count;
}

/* ptrace */

static struct held_process *find_held(struct deep_source *source, uint32_t pid)
{
	for (size_t i = 0; i < source->held.count; i++)
		if (source->held.items[i].pid == (pid_t)pid)
			return &source->held.items[i];
	return NULL;
}

static void ignore(void *context, const struct event *event)
{
	(void)context, (void)event;
}

static bool is_deep(struct deep_source *source, struct held_process *process,
		    const struct event *event)
{
	uint64_t sp = stack_pointer_of(&event->sample);
	if (!memory_map_has(&process->map, sp) ||
	    (process->is_adopted && self_now_ns() >= process->map.due_ns))
		memory_map_read(&process->map, process->pid, 0, (struct event_sink){ignore, NULL},
				&source->scratch);
	const struct procfs_mapping *stack = memory_map_stack_at(&process->map, sp);
	if (!stack || stack->map.end - sp < SHALLOW_BYTES)
		return false;
	process->last_deep_ns = self_now_ns();
	return true;
}

static void adopt(struct deep_source *source, struct held_process *process)
{
	process->is_adopted =
		!source->ptrace_has_failed && source_ptrace_adopt(source->ptrace, process->pid);
	process->was_refused = !process->is_adopted;
	process->from_ns = 0;
	process->until_ns = UINT64_MAX;
	if (process->is_adopted)
		remedy_note(source->context->recording, REMEDY_SAMPLER_PERF,
			    "Stacks deeper than 60 KiB were read with ptrace, which stops threads "
			    "for a moment and shows no kernel frames.");
}

static void let_shallow_go(struct deep_source *source)
{
	uint64_t now_ns = self_now_ns();
	for (size_t i = source->held.count; i-- > 0;) {
		struct held_process *process = &source->held.items[i];
		if (process->is_adopted && now_ns - process->last_deep_ns > SHALLOW_SPELL_NS) {
			source_ptrace_dismiss(source->ptrace, process->pid);
			process->is_adopted = false;
			process->cut_count = 0;
			process->until_ns = now_ns;
		}
	}
}

static void forget_held(struct deep_source *source, uint32_t pid)
{
	struct held_process *process = find_held(source, pid);
	if (!process)
		return;
	if (process->is_adopted)
		source_ptrace_dismiss(source->ptrace, process->pid);
	memory_map_release(&process->map);
	*process = source->held.items[--source->held.count];
}

/* Whose sample it is */

static bool belongs_to_ptrace(struct deep_source *source, const struct event *event)
{
	struct held_process *process = find_held(source, event->pid);
	if (process && process->from_ns && event->time_ns >= process->from_ns &&
	    event->time_ns < process->until_ns)
		return is_deep(source, process, event);
	if (process && (process->is_adopted || process->was_refused))
		return false;
	if (!process) {
		ARRAY_PUSH(&source->held, (struct held_process){(pid_t)event->pid});
		process = &source->held.items[source->held.count - 1];
	}
	/* A copy also ends at a page that was never touched, as in a huge frame. */
	if ((event->sample.stack_is_cut || ++process->sample_count > BRIEF_PROCESS_SAMPLES) &&
	    is_deep(source, process, event) && ++process->cut_count >= ENOUGH_CUT_SAMPLES)
		adopt(source, process);
	return false;
}

static void take_from_ptrace(struct deep_source *source, const struct event *event)
{
	struct held_process *process = find_held(source, event->pid);
	if (event->kind != EVENT_SAMPLE || !process || event->time_ns >= process->until_ns ||
	    intmap_get(&source->by_tid, event->tid) != INTMAP_NONE)
		return;
	process->from_ns = process->from_ns ? process->from_ns : event->time_ns;
	if (is_deep(source, process, event))
		source_enqueue(source->queue, event);
}

static void catch_up(struct deep_source *source, uint64_t time_ns)
{
	if (source->reader && time_ns > source->read_ns)
		read_timers(source);
	while (source->applied_count < source->changes.count &&
	       source->changes.items[source->applied_count].time_ns <= time_ns)
		apply_change(source, source->changes.items[source->applied_count++].thread);
	source->origin = FROM_QUEUE;
	event_queue_deliver(source->queue, time_ns, pipeline_sink(source->context->pipeline));
	source->origin = FROM_PERF;
}

static bool lets_pass(void *state, const struct event *event)
{
	struct deep_source *source = state;
	if (source->origin == FROM_PTRACE)
		take_from_ptrace(source, event);
	if (source->origin != FROM_PERF)
		return source->origin == FROM_QUEUE;
	catch_up(source, event->time_ns);
	if (event->kind == EVENT_EXIT)
		apply_change(source, (struct timed_thread){event->pid, event->tid});
	if (event->pid == event->tid &&
	    (event->kind == EVENT_EXIT || (event->kind == EVENT_COMM && event->comm.exec)))
		forget_held(source, event->pid);
	if (event->kind == EVENT_EXIT && event->pid == event->tid && source->roster &&
	    !procfs_is_alive((pid_t)event->pid))
		roster_forget(source->roster, event->pid);
	uint64_t sp = event->kind == EVENT_SAMPLE ? stack_pointer_of(&event->sample) : 0;
	if (!sp)
		return true;
	uint32_t index = intmap_get(&source->by_tid, event->tid);
	return index != INTMAP_NONE
		       ? !timer_reach_has(&source->threads.items[index].reach, SHALLOW_BYTES, sp)
		       : !belongs_to_ptrace(source, event);
}

/* The source */

static void close_source(void *state)
{
	struct deep_source *source = state;
	pipeline_filter(source->context->pipeline, NULL, NULL);
	source_perf_events.close(source->perf);
	source_ptrace.close(source->ptrace);
	channel_reader_close(source->reader);
	roster_free(source->roster);
	event_queue_free(source->queue);
	for (size_t i = 0; i < source->held.count; i++)
		memory_map_release(&source->held.items[i].map);
	free(source->held.items);
	free(source->changes.items);
	free(source->threads.items);
	intmap_release(&source->by_tid);
	buffer_release(&source->scratch);
	free(source);
}

/* The program sees none of the variables that it would not have had. What it starts by system()
 * then has no timers, and is left to ptrace. */
static void add_hidden(struct string_list *environment, const struct string_list *settings)
{
	for (int hides = 0; hides < 2; hides++) {
		if (hides)
			ARRAY_PUSH(environment, CHANNEL_HIDING_MARK);
		for (size_t i = 0; i < settings->count; i++) {
			const char *setting = settings->items[i];
			char *name = mem_format("%.*s", (int)strcspn(setting, "="), setting);
			if (hides == !getenv(name))
				ARRAY_PUSH(environment, setting);
			free(name);
		}
	}
}

/* Under --root, the command is not ours to give an environment. */
static void start_timers(struct deep_source *source)
{
	struct source_context *context = source->context;
	struct error ignored;
	if (!context->options->command || context->caller || !timer_fits_machine(&ignored) ||
	    !timer_fits_command(context->options->command[0], &ignored) ||
	    !(source->reader = channel_reader_open(-1, &ignored)))
		return;
	source->roster = roster_new();
	struct timer_settings *settings =
		(struct timer_settings *)channel_reader_memory(source->reader)->settings;
	settings->clock = perf_events_see_kernel() ? TIMER_CLOCK : TIMER_USER_CLOCK;
	settings->interval_ns = timer_interval_ns(context->options->frequency);
	settings->shallow_bytes = SHALLOW_BYTES;
	struct string_list added = {0};
	if (channel_reader_add_environment(source->reader, TIMER_LIBRARY, &added, &ignored))
		add_hidden(&context->environment, &added);
	free(added.items);
}

static void *open_source(struct source_context *context, struct error *err)
{
	void *perf = source_perf_events.open(context, err);
	if (!perf)
		return NULL;
	struct deep_source *source = mem_zalloc(1, sizeof *source);
	*source = (struct deep_source){context, perf, source_ptrace_open_idle(context),
				       .queue = event_queue_new()};
	start_timers(source);
	pipeline_filter(context->pipeline, lets_pass, source);
	return source;
}

static bool attach(void *state, struct error *err)
{
	struct deep_source *source = state;
	struct error ignored;
	if (!source_perf_events.attach(source->perf, err))
		return false;
	source->ptrace_has_failed = !source_ptrace.attach(source->ptrace, &ignored);
	return true;
}

static void collect(void *state)
{
	struct deep_source *source = state;
	source->origin = FROM_PTRACE;
	if (!source->ptrace_has_failed)
		source_ptrace.collect(source->ptrace);
	source->origin = FROM_PERF;
	if (source->reader)
		read_timers(source);
	source_perf_events.collect(source->perf);
	let_shallow_go(source);
}

static bool finish(void *state, struct error *err)
{
	struct deep_source *source = state;
	struct error ignored;
	source->origin = FROM_PTRACE;
	if (!source->ptrace_has_failed)
		source_ptrace.finish(source->ptrace, &ignored);
	source->ptrace_has_failed = true;
	source->origin = FROM_PERF;
	bool ok = source_perf_events.finish(source->perf, err);
	catch_up(source, UINT64_MAX);
	return ok;
}

const struct source_kind source_deep = {open_source, attach, collect, finish, close_source};
