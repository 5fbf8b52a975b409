/* --heap: allocations, as sampled by the runtime that is preloaded or put into each process. */

#include "core/base/self.h"
#include "record/process/procfs.h"
#include "record/sources/heap/heap_advice.h"
#include "record/sources/heap/heap_attachment.h"
#include "record/sources/source.h"

#include <errno.h>
#include <signal.h>

/* How often we ask for mappings at most, and how long we go on with a backlog. */
#define CHECK_INTERVAL_NS 500000000u
#define HURRIED_ROUND_NS 10000000
/* A block that is freed this soon was not freed because of a signal. */
#define BRIEF_LIFE_NS 20000u

struct heap_process {
	uint32_t pid;
	bool forked; /* so its resident memory may be its parent's */
	bool gone, has_mappings;
	struct heap_reader *reader;
	uint64_t earlier_bytes; /* what was resident before it was entered */
	const char *program;	/* from recording_keep(); NULL if unknown */
	struct known_mappings mappings;
	struct heap_account account;
};

struct heap_source {
	struct source_context *context;
	struct heap_readers readers;
	struct heap_reader *reader; /* the one that is being read */
	struct heap_attachment *attachment;
	struct heap_ledger *ledger;
	ARRAY(struct heap_process) processes;
	struct intmap by_pid;
	struct intmap seen_files;
	uint64_t last_record_ns, last_request_ns;
	bool is_finishing;
	bool has_heard; /* from any process */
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
	struct heap_process process = {record->pid, forked, .reader = heap->reader};
	if (heap_reader_inode(heap->reader)) {
		heap_attachment_add(heap->attachment, (pid_t)record->pid);
		struct buffer status = {0};
		if (!forked && procfs_read(&status, "/proc/%u/status", record->pid))
			process.earlier_bytes = heap_resident_bytes(buffer_span(&status));
		buffer_release(&status);
	}
	ARRAY_PUSH(&heap->processes, process);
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
	heap_advise_on_mappings(heap->context->recording, &heap->seen_files, (pid_t)process->pid,
				maps,
				process->has_mappings || process->forked ? HEAP_MAPPINGS_LATER
				: heap_reader_inode(heap->reader)	 ? HEAP_MAPPINGS_ENTERED
									 : HEAP_MAPPINGS_PRELOADED);
	process->has_mappings = true;
	for (struct procfs_mapping mapping;
	     !process->program && procfs_next_mapping(&maps, &mapping);)
		if (mapping.executable)
			process->program =
				recording_keep(heap->context->recording, mapping.map.path);
}

/* Stacks */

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

	/* Code that the loader did not map, such as a JIT's, comes to light only like this. */
	if (stack.end != UNWIND_ROOT && stack.end != UNWIND_COPY_SHORT &&
	    record->time_ns - heap->last_request_ns > CHECK_INTERVAL_NS) {
		heap->last_request_ns = record->time_ns;
		heap_reader_ask_for_mappings(heap->reader);
	}
	return recording_stack(recording, stack);
}

/* Reading */

static void on_hooking(struct heap_source *heap, const struct heap_process *process,
		       const struct channel_record *record)
{
	struct recording *recording = heap->context->recording;
	struct span path = channel_record_text(record), function = span_cut(&path, ' ');
	path = path.len ? path : span_of(process->program ? process->program : "the program");
	if (record->kind == HEAP_UNHOOKED)
		heap_advise_unhooked(recording, function, path);

	else
		recording_warn(recording,
			       "%.*s has set a seccomp filter, under which sampling might kill it, "
			       "so it is shown as it was then.",
			       SPAN_ARG(span_base_name(path)));
}

static void meet_static_program(struct heap_source *heap, const struct channel_record *record)
{
	char *path = mem_format("%.*s", SPAN_ARG(channel_record_text(record)));
	if (!heap->is_finishing)
		heap_attachment_meet(heap->attachment, heap->reader, (pid_t)record->value, path);
	free(path);
}

static void on_record(struct heap_source *heap, const struct channel_record *record)
{
	struct heap_process *process = find_process(heap, record->pid);
	heap->last_record_ns = record->time_ns;
	if (record->kind == CHANNEL_START && record->pid)
		on_start(heap, record);
	if (record->kind == CHANNEL_START || !process || process->reader != heap->reader)
		return;
	struct heap_account *account = &process->account;
	switch (record->kind) {
	case HEAP_ALLOCATION:
		if (record->time_ns >= heap->context->start_ns || !heap->context->options->delay_ns)
			heap_ledger_add(heap->ledger, account,
					(const struct heap_allocation *)record);
		break;
	case HEAP_RELEASE:
		heap_ledger_remove(heap->ledger, account, record->value);
		break;
	case HEAP_SET_ASIDE:
		heap_ledger_rename(heap->ledger, account, record->value,
				   record->value ^ HEAP_ASIDE_BIT);
		break;
	case HEAP_KEPT:
		heap_ledger_rename(heap->ledger, account, record->value ^ HEAP_ASIDE_BIT,
				   record->value);
		break;
	case CHANNEL_MAPPINGS:
		on_mappings(heap, process, channel_record_text(record));
		break;
	case HEAP_UNHOOKED:

	case HEAP_FILTERED:
		on_hooking(heap, process, record);
		break;
	case HEAP_STATIC_EXEC:
		meet_static_program(heap, record);
		break;
	case HEAP_EXIT:
		if (!process->forked)
			heap_advise_on_process(heap->context->recording, account,
					       channel_record_text(record), process->earlier_bytes);
		heap_ledger_end(heap->ledger, account);
		break;
	default:
		break;
	}
}

/* A process that was gone before the round began has no records after it. */
static void read_round(struct heap_source *heap, bool even_if_stopping)
{
	for (size_t i = 0; i < heap->processes.count; i++) {
		struct heap_process *process = &heap->processes.items[i];
		process->gone = kill((pid_t)process->pid, 0) != 0 && errno == ESRCH;
	}
	for (size_t i = 0; i < heap->readers.count; i++) {
		heap->reader = heap->readers.items[i].reader;
		heap_reader_begin(heap->reader);
		/* Ctrl-C reaches the command too, which may already be freeing what we are to show.
		 */
		if (!even_if_stopping && source_is_interrupted(heap->context))
			return;
		for (const struct channel_record *record;
		     (record = heap_reader_next(heap->reader));)
			on_record(heap, record);
		heap_ledger_settle(heap->ledger);
		heap_reader_end(heap->reader);
	}
	for (size_t i = heap->processes.count; i-- > 0;) {
		struct heap_process *process = &heap->processes.items[i];
		if (!process->gone)
			continue;
		roster_forget(heap_reader_roster(process->reader), process->pid);
		retire_process(heap, process);
	}
}

static void note_mishaps(struct heap_source *heap, const struct heap_reader *reader)
{
	struct recording *recording = heap->context->recording;
	if (heap_reader_has_rust_allocator(reader))
		heap_advise_rust_allocator(recording);
	if (heap_reader_has_lost(reader))
		recording_note(recording, "Some allocations or releases are missing, because the "
					  "recorder was stopped, or the program had no address "
					  "space left for the profiler's tables.");
	if (heap_reader_is_damaged(reader))
		recording_note(recording,
			       "The program overwrote the profiler's memory, so what it did "
			       "after that is missing.");
}

/* An entered process that starts another program does not tell us. Its blocks are gone. */
static void forget_replaced_programs(struct heap_source *heap)
{
	for (size_t i = heap->processes.count; i-- > 0;) {
		struct heap_process *process = &heap->processes.items[i];
		if (heap_reader_inode(process->reader) &&
		    !heap_attachment_has(heap->attachment, (pid_t)process->pid) &&
		    procfs_is_alive((pid_t)process->pid))
			remove_process(heap, process);
	}
}

/* Only after their last records have been read. */
static void close_unused_readers(struct heap_source *heap)
{
	for (size_t i = 0; i < heap->readers.count; i++) {
		struct heap_feed *feed = &heap->readers.items[i];
		for (size_t j = 0; !feed->is_used && j < heap->processes.count; j++)
			feed->is_used = heap->processes.items[j].reader == feed->reader;
		if (feed->is_used)
			continue;
		note_mishaps(heap, feed->reader);
		heap_reader_close(feed->reader);
		heap->readers.items[i--] = heap->readers.items[--heap->readers.count];
	}
}

static bool steer(struct heap_source *heap)
{
	bool is_behind = false;
	for (size_t i = 0; i < heap->readers.count; i++) {
		struct heap_reader *reader = heap->readers.items[i].reader;
		heap_reader_steer(reader, heap_ledger_site_blocks(heap->ledger),
				  heap_ledger_peak_bytes(heap->ledger));
		is_behind |= heap_reader_is_behind(reader);
	}
	return is_behind;
}

static void collect(void *source)
{
	struct heap_source *heap = source;
	if (heap_attachment_look(heap->attachment, false))
		forget_replaced_programs(heap);
	uint64_t start_ns = self_now_ns();
	for (;;) {
		read_round(heap, false);
		if (source_is_interrupted(heap->context))
			return;
		if (!steer(heap) || self_now_ns() - start_ns > CHECK_INTERVAL_NS)
			break;
		nanosleep(&(struct timespec){.tv_nsec = HURRIED_ROUND_NS}, NULL);
	}
	close_unused_readers(heap);
}

static void advise_on_running(struct heap_source *heap)
{
	struct buffer status = {0};
	for (size_t i = 0; i < heap->processes.count; i++) {
		const struct heap_process *process = &heap->processes.items[i];
		if (!process->forked && !process->account.ended &&
		    procfs_read(&status, "/proc/%u/status", process->pid))
			heap_advise_on_process(heap->context->recording, &process->account,
					       buffer_span(&status), process->earlier_bytes);
	}
	buffer_release(&status);
}

static void snapshot(void *source)
{
	struct heap_source *heap = source;
	read_round(heap, false);
	for (size_t i = 0; i < heap->readers.count; i++)
		note_mishaps(heap, heap->readers.items[i].reader);
	if (!heap->context->snapshot_is_routine)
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

static bool was_tried(void *context, uint32_t pid)
{
	return heap_attachment_has_tried(context, (pid_t)pid);
}

/* The first reader is that of the preloaded runtime. */
static void note_absent_programs(struct heap_source *heap)
{
	const struct source_context *context = heap->context;
	struct buffer names = {0};
	if (!heap->has_heard && !was_tried(heap->attachment, (uint32_t)context->pids.items[0]))
		buffer_add_string(&names, context->options->command[0]);
	else
		roster_list_absent(heap_reader_roster(heap->readers.items[0].reader), was_tried,
				   heap->attachment, &names);
	if (names.len)
		recording_note(context->recording,
			       "Some programs are left out (%s): --heap cannot follow the command "
			       "into a setuid or 32-bit program, nor into a sandbox that hides "
			       "flamekit's files or has a seccomp filter.",
			       buffer_string(&names));
	buffer_release(&names);
}

static void close_readers(struct heap_source *heap)
{
	for (size_t i = 0; i < heap->readers.count; i++)
		heap_reader_close(heap->readers.items[i].reader);
	heap->readers.count = 0;
}

static bool finish(void *source, struct error *err)
{
	struct heap_source *heap = source;
	const struct source_context *context = heap->context;
	(void)err;
	heap->is_finishing = true;
	if (heap_attachment_look(heap->attachment, true))
		forget_replaced_programs(heap);
	bool is_cleaning_up = context->interrupted && context->launched;
	for (size_t i = 0; is_cleaning_up && i < heap->readers.count; i++) {
		heap->reader = heap->readers.items[i].reader;
		read_until_signal(heap);
	}
	if (!is_cleaning_up)
		read_round(heap, true);
	for (size_t i = 0; i < heap->readers.count; i++)
		note_mishaps(heap, heap->readers.items[i].reader);
	if (context->launched)
		note_absent_programs(heap);
	close_readers(heap);
	heap_attachment_end(heap->attachment);
	advise_on_running(heap);
	heap_ledger_fill(heap->ledger, true);
	heap_advise_on_result(context->recording, heap->ledger);
	return true;
}

static bool attach(void *source, struct error *err)
{
	struct heap_source *heap = source;
	return heap_attachment_begin(heap->attachment, err);
}

static void close_source(void *source)
{
	struct heap_source *heap = source;
	while (heap->processes.count)
		remove_process(heap, &heap->processes.items[0]);
	close_readers(heap);
	heap_attachment_free(heap->attachment);
	heap_ledger_free(heap->ledger);
	intmap_release(&heap->by_pid);
	intmap_release(&heap->seen_files);
	free(heap->readers.items);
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
	context->recording->unit = UNIT_BYTES;
	context->recording->event = events[options->heap];
	struct heap_source *heap = mem_zalloc(1, sizeof *heap);
	heap->context = context;
	heap->ledger = heap_ledger_new(context->recording, unwind, heap);
	heap->attachment = heap_attachment_new(context, &heap->readers, err);
	if (heap->attachment && options->pids.count)
		return heap;
	struct heap_reader *reader =
		heap->attachment ? heap_reader_open(options, &context->environment, err) : NULL;
	if (!reader) {
		close_source(heap);
		return NULL;
	}
	ARRAY_PUSH(&heap->readers, (struct heap_feed){reader, true});
	return heap;
}

const struct source_kind source_heap = {open_source, attach,	   collect,
					finish,	     close_source, snapshot};
