/* --heap: allocations, as sampled by the library that is preloaded into the command. */
#include "core/base/diag.h"
#include "core/base/self.h"
#include "record/process/procfs.h"
#include "record/sources/heap/heap_advice.h"
#include "record/sources/heap/heap_reader.h"
#include "record/sources/source.h"

#include <errno.h>
#include <signal.h>

/* How often we look for programs without our library, and ask for mappings at most. */
#define CHECK_INTERVAL_NS 500000000u
#define HURRIED_ROUND_NS 10000000
/* A block that is freed this soon was not freed because of a signal. */
#define BRIEF_LIFE_NS 20000u

struct heap_process {
	uint32_t pid;
	bool forked; /* so its resident memory may be its parent's */
	bool gone;
	const char *program; /* from recording_keep(); NULL if unknown */
	struct known_mappings mappings;
	struct heap_account account;
};

struct heap_source {
	struct source_context *context;
	struct heap_reader *reader;
	struct heap_ledger *ledger;
	ARRAY(struct heap_process) processes;
	struct intmap by_pid;
	uint64_t last_record_ns, last_check_ns, last_request_ns;
	bool has_heard; /* from any process */
	unsigned absent_checks;
};

/* Processes */

static void push_event(struct heap_source *heap, struct event event)
{
	event.tid = event.tid ? event.tid : event.pid;
	event.time_ns = event.time_ns ? event.time_ns : heap->last_record_ns;
	pipeline_push(heap->context->pipeline, &event);
}

static struct heap_process *find_process(struct heap_source *heap, uint32_t pid)
{
	uint32_t index = intmap_get(&heap->by_pid, pid);
	return index < heap->processes.count ? &heap->processes.items[index] : NULL;
}

static void remove_process(struct heap_source *heap, struct heap_process *process)
{
	heap_ledger_close(heap->ledger, &process->account);
	known_mappings_release(&process->mappings);
	intmap_remove(&heap->by_pid, process->pid);
	struct heap_process *last = &heap->processes.items[--heap->processes.count];
	if (process != last) {
		*process = *last;
		intmap_put(&heap->by_pid, process->pid,
			   (uint32_t)(process - heap->processes.items));
	}
}

static void retire_process(struct heap_source *heap, struct heap_process *process)
{
	heap_ledger_end(heap->ledger, &process->account);
	push_event(heap, (struct event){EVENT_EXIT, process->pid,
					.parent = {process->pid, process->pid}});
	remove_process(heap, process);
}

/* A fork with a known pid means that the number was used again. An exec frees everything. */
static void on_start(struct heap_source *heap, const struct channel_record *record)
{
	bool forked = record->value;
	struct heap_process *earlier = find_process(heap, record->pid);
	heap_ledger_settle(heap->ledger);
	if (earlier)
		(forked ? retire_process : remove_process)(heap, earlier);
	intmap_put(&heap->by_pid, record->pid, (uint32_t)heap->processes.count);
	ARRAY_PUSH(&heap->processes, (struct heap_process){record->pid, forked});
	push_event(heap,
		   (struct event){EVENT_COMM, record->pid, .comm = {SPAN(FRAME_UNKNOWN), true}});
	uint32_t parent = (uint32_t)record->value;
	if (forked)
		push_event(heap,
			   (struct event){EVENT_FORK, record->pid, .parent = {parent, parent}});
	heap->has_heard = true;
}

static void on_mappings(struct heap_source *heap, struct heap_process *process, struct span maps)
{
	heap_ledger_settle(heap->ledger);
	known_mappings_update(&process->mappings, process->pid, maps, heap->last_record_ns,
			      pipeline_sink(heap->context->pipeline));
	for (struct procfs_mapping mapping;
	     !process->program && procfs_next_mapping(&maps, &mapping);)
		if (mapping.executable)
			process->program =
				recording_keep(heap->context->recording, mapping.map.path);
}

/* Stacks */

static bool is_in_library(const struct recording *recording, uint32_t frame)
{
	const struct module *module =
		recording->addresses.items[recording->frames.items[frame].address].module;
	return module && span_is(span_base_name(span_of(module_path(module))), HEAP_LIBRARY);
}

static uint32_t thread_of(struct heap_source *heap, const struct heap_allocation *allocation)
{
	struct recording *recording = heap->context->recording;
	const struct channel_record *record = &allocation->record;
	struct span name = {allocation->thread_name,
			    strnlen(allocation->thread_name, sizeof allocation->thread_name)};
	size_t known = recording->threads.count;
	uint32_t thread = recording_thread(recording, record->pid, record->tid, name);
	/* Only a saved recording needs the event, and threads never tell us that they exit. */
	if (thread == known && recording->keep_samples)
		push_event(heap, (struct event){EVENT_COMM, record->pid, record->tid,
						record->time_ns, .comm = {name}});
	return thread;
}

static uint32_t unwind(void *context, const struct heap_allocation *allocation)
{
	struct heap_source *heap = context;
	struct recording *recording = heap->context->recording;
	const struct channel_record *record = &allocation->record;
	struct event event = {EVENT_SAMPLE, record->pid, record->pid, record->time_ns};
	channel_record_stack(record, &allocation->stack, &event.sample);
	uint32_t thread = thread_of(heap, allocation);
	uint32_t whole = pipeline_stack_of(heap->context->pipeline, &event);
	struct recording_stack stack = recording->stacks.items[whole];
	stack.thread = thread;
	while (stack.leaf != RECORDING_NONE && is_in_library(recording, stack.leaf))
		stack.leaf = recording->frames.items[stack.leaf].caller;

	/* Code that the loader did not map, such as a JIT's, comes to light only like this. */
	if (stack.end != UNWIND_ROOT && stack.end != UNWIND_COPY_SHORT &&
	    record->time_ns - heap->last_request_ns > CHECK_INTERVAL_NS) {
		heap->last_request_ns = record->time_ns;
		heap_reader_ask_for_mappings(heap->reader);
	}
	return recording_stack(recording, stack);
}

/* Reading */

static void on_record(struct heap_source *heap, const struct channel_record *record)
{
	struct recording *recording = heap->context->recording;
	struct heap_process *process = find_process(heap, record->pid);
	heap->last_record_ns = record->time_ns;
	if (record->kind == CHANNEL_START && record->pid) {
		on_start(heap, record);
	} else if (!process) {
		return;
	} else if (record->kind == HEAP_ALLOCATION && record->time_ns >= heap->context->start_ns) {
		heap_ledger_add(heap->ledger, &process->account,
				(const struct heap_allocation *)record);
	} else if (record->kind == HEAP_RELEASE) {
		heap_ledger_remove(heap->ledger, &process->account, record->value);
	} else if (record->kind == CHANNEL_MAPPINGS) {
		on_mappings(heap, process, channel_record_text(record));
	} else if (record->kind == HEAP_OWN_MALLOC) {
		heap_advise_own_malloc(recording, process->program);
	} else if (record->kind == HEAP_EXIT) {
		if (!process->forked)
			heap_advise_on_process(recording, &process->account,
					       channel_record_text(record));
		heap_ledger_end(heap->ledger, &process->account);
	}
}

static bool stop_is_pending(void)
{
	sigset_t pending;
	return sigpending(&pending) == 0 &&
	       (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM));
}

/* A process that was gone before the round began has no records after it. */
static void read_round(struct heap_source *heap, bool even_if_stopping)
{
	for (size_t i = 0; i < heap->processes.count; i++) {
		struct heap_process *process = &heap->processes.items[i];
		process->gone = kill((pid_t)process->pid, 0) != 0 && errno == ESRCH;
	}
	heap_reader_begin(heap->reader);
	/* Ctrl-C reaches the command too, which may already be freeing what we are to show. */
	if (!even_if_stopping && stop_is_pending())
		return;
	for (const struct channel_record *record; (record = heap_reader_next(heap->reader));)
		on_record(heap, record);
	heap_ledger_settle(heap->ledger);
	heap_reader_end(heap->reader);
	for (size_t i = heap->processes.count; i-- > 0;) {
		if (!heap->processes.items[i].gone)
			continue;
		roster_forget(heap_reader_roster(heap->reader), heap->processes.items[i].pid);
		retire_process(heap, &heap->processes.items[i]);
	}
}

/* Nobody should learn only after days that nothing was seen. The loader takes a moment to map the
 * library, so one look is not enough. */
static void check_for_library(struct heap_source *heap)
{
	uint64_t now_ns = self_now_ns();
	if (heap->absent_checks > 1 || now_ns - heap->last_check_ns < CHECK_INTERVAL_NS)
		return;
	heap->last_check_ns = now_ns;
	bool absent = heap_library_is_absent(heap->context->pids.items[0]);
	heap->absent_checks = absent ? heap->absent_checks + 1 : 0;
	if (heap->absent_checks > 1) {
		diag_warn("%s", HEAP_ABSENT_ADVICE);
		recording_note(heap->context->recording, "%s", HEAP_ABSENT_ADVICE);
	}
}

static void collect(void *source)
{
	struct heap_source *heap = source;
	uint64_t start_ns = self_now_ns();
	for (;;) {
		read_round(heap, false);
		heap_reader_steer(heap->reader, heap_ledger_site_blocks(heap->ledger),
				  heap_ledger_peak_bytes(heap->ledger));
		if (!heap_reader_is_behind(heap->reader) ||
		    self_now_ns() - start_ns > CHECK_INTERVAL_NS || stop_is_pending())
			break;
		nanosleep(&(struct timespec){.tv_nsec = HURRIED_ROUND_NS}, NULL);
	}
	check_for_library(heap);
}

static void advise_on_running(struct heap_source *heap)
{
	struct buffer status = {0};
	for (size_t i = 0; i < heap->processes.count; i++) {
		const struct heap_process *process = &heap->processes.items[i];
		if (!process->forked && !process->account.ended &&
		    procfs_read(&status, "/proc/%u/status", process->pid))
			heap_advise_on_process(heap->context->recording, &process->account,
					       buffer_span(&status));
	}
	buffer_release(&status);
}

static void snapshot(void *source)
{
	struct heap_source *heap = source;
	read_round(heap, false);
	advise_on_running(heap);
	heap_ledger_fill(heap->ledger, false);
}

/* The signal may have reached the command first, and its time is not known. So the releases at the
 * very end are taken for the command's cleaning up, and left out. */
static void read_until_signal(struct heap_source *heap)
{
	const struct channel_record *record;
	uint64_t until_ns = 0;
	heap_reader_begin(heap->reader);
	while ((record = heap_reader_next(heap->reader)) &&
	       record->time_ns <= heap->context->end_ns)
		if (record->kind == HEAP_ALLOCATION)
			until_ns = record->time_ns + BRIEF_LIFE_NS;
	heap_reader_begin(heap->reader);
	while ((record = heap_reader_next(heap->reader)) &&
	       (record->time_ns <= until_ns || !heap->has_heard))
		on_record(heap, record);
	heap_ledger_settle(heap->ledger);
}

static void note_absent_programs(struct heap_source *heap)
{
	struct buffer names = {0};
	if (roster_list_absent(heap_reader_roster(heap->reader), NULL, NULL, &names))
		recording_note(
			heap->context->recording,
			"Some programs are left out (%s): --heap cannot follow the command into a "
			"static binary, a setuid or 32-bit one, or a sandbox that hides flamekit's "
			"files.",
			buffer_string(&names));
	buffer_release(&names);
}

static bool finish(void *source, struct error *err)
{
	struct heap_source *heap = source;
	struct recording *recording = heap->context->recording;
	(void)err;
	if (heap->context->interrupted)
		read_until_signal(heap);
	else
		read_round(heap, true);
	if (heap_reader_has_lost(heap->reader))
		recording_note(recording, "Some allocations or releases are missing, because the "
					  "recorder was stopped, or the program had no address "
					  "space left for the profiler's tables.");
	if (heap_reader_is_damaged(heap->reader))
		recording_note(recording,
			       "The program overwrote the profiler's memory, so what it did "
			       "after that is missing.");
	if (!heap->has_heard)
		recording_note(recording, "%s", HEAP_ABSENT_ADVICE);
	note_absent_programs(heap);
	advise_on_running(heap);
	heap_ledger_fill(heap->ledger, true);
	heap_advise_on_result(recording, heap->ledger);
	return true;
}

static bool attach(void *source, struct error *err)
{
	(void)source, (void)err;
	return true;
}

static void close_source(void *source)
{
	struct heap_source *heap = source;
	while (heap->processes.count)
		remove_process(heap, &heap->processes.items[0]);
	heap_reader_close(heap->reader);
	heap_ledger_free(heap->ledger);
	intmap_release(&heap->by_pid);
	free(heap->processes.items);
	free(heap);
}

static void *open_source(struct source_context *context, struct error *err)
{
	static const char *const events[] = {
		[HEAP_LIVE] = "heap", [HEAP_PEAK] = "heap-peak", [HEAP_TOTAL] = "heap-total"};
	const struct record_options *options = context->options;
	if (!arch_native()) {
		error_format(err, 0, "--heap works only on x86-64 and AArch64");
		return NULL;
	}
	if (options->keep_timeline && options->heap != HEAP_TOTAL) {
		error_format(err, 0,
			     "--flamechart shows a sequence, and this view of the heap is one "
			     "moment; use --heap=total");
		return NULL;
	}
	struct heap_reader *reader = heap_reader_open(options, &context->environment, err);
	if (!reader)
		return NULL;
	context->recording->unit = UNIT_BYTES;
	context->recording->event = events[options->heap];
	struct heap_source *heap = mem_zalloc(1, sizeof *heap);
	heap->context = context;
	heap->reader = reader;
	heap->ledger = heap_ledger_new(context->recording, unwind, heap);
	return heap;
}

const struct source_kind source_heap = {open_source, attach,	   collect,
					finish,	     close_source, snapshot};
