/* Turns the records of a perf.data file into events, and feeds them to a pipeline in time order. */
#include "record/perfdata/perf_data.h"

#include "record/model/event_queue.h"
#include "record/model/options.h"
#include "record/model/pipeline.h"
#include "record/model/remedies.h"
#include "record/perfdata/mark.h"
#include "record/perfdata/off_cpu.h"
#include "record/perfdata/perf_decode.h"
#include "record/perfdata/records.h"
#include "record/perfdata/saved_names.h"
#include "record/perfdata/selection.h"

#include <inttypes.h>
#include <sys/utsname.h>

/* Some producers mark no rounds. Past this, we act as if they had. */
#define MAX_QUEUE_BYTES (256u << 20)
#define NOTABLE_PERCENT 10
#define CHECK_EVERY_RECORDS 1024
/* The default of kernel.perf_event_max_stack. */
#define USUAL_CHAIN_LIMIT 127
/* perf asks for every register, and on aarch64 these are 33. */
#define AARCH64_PC_BIT (UINT64_C(1) << 32)
#define RECORD_CALLCHAIN_DEFERRED 22

struct reading {
	struct recording *recording;
	struct perf_data_file file;
	struct perf_data_selection selection;
	bool count_samples;
	struct perf_data_records *records;
	struct event_queue *queue;
	struct pipeline *pipeline; /* NULL until the first event is due */

	/* perf empties each CPU's buffer in turn and then marks a round. Nothing that follows the
	 * mark is older than the newest event of the round before. */
	uint64_t newest_ns, settled_ns;
	uint64_t first_sample_ns, last_sample_ns;

	struct intmap exited; /* tid to pid, of the threads whose exit is held back */
	struct off_cpu_chain off_cpu_chain;

	uint64_t damaged_count;
	uint64_t shallow_count; /* of frame-pointer chains that are suspiciously short */
	bool inodes_are_ours, can_unwind;
	bool has_chains, has_deferred_chains, has_build_ids, has_foreign_stacks;
};

static const struct arch *find_arch(const struct perf_data_info *info)
{
	if (info->arch)
		return arch_by_name(span_of(info->arch));
	for (size_t i = 0; i < info->counters.count; i++) {
		uint64_t mask = info->counters.items[i].attr.sample_regs_user;
		if ((mask & arch_aarch64.perf_mask) == arch_aarch64.perf_mask &&
		    (mask & AARCH64_PC_BIT))
			return &arch_aarch64;
		if ((mask & arch_x86_64.perf_mask) == arch_x86_64.perf_mask)
			return &arch_x86_64;
	}
	return arch_native();
}

/* By now even a pipe has said what it will about the machine. */
static void start_pipeline(struct reading *reading)
{
	struct recording *recording = reading->recording;
	const struct perf_data_info *info = &reading->file.info;
	struct utsname here;
	uname(&here);
	reading->inodes_are_ours = !recording->options->naming.symbols.symfs && info->hostname &&
				   strcmp(info->hostname, here.nodename) == 0;

	const struct arch *arch = find_arch(info);
	reading->can_unwind = arch;
	if (arch)
		recording->arch = arch;
	recording->live = false;
	if (!recording->kernel.build_id.size)
		recording->kernel.build_id =
			perf_data_info_build_id(info, SPAN(PERF_DATA_KERNEL_NAME));
	if (info->os_release)
		recording->kernel.release = recording_keep(recording, span_of(info->os_release));
	reading->pipeline = pipeline_new(recording);
}

static size_t count_frames(const struct event_sample *sample)
{
	size_t count = 0;
	for (size_t i = 0; i < sample->chain_length; i++)
		count += sample->chain[i] < PERF_CONTEXT_MAX;
	return count;
}

/* A whole stack has at least a function and the start of the thread that runs it. */
static bool is_shallow(const struct event_sample *sample)
{
	size_t length = sample->chain_length;
	return length >= 2 && sample->chain[length - 2] == (uint64_t)PERF_CONTEXT_USER;
}

static bool complete_sample(struct reading *reading, struct event *event)
{
	struct event_sample *sample = &event->sample;
	if (!perf_data_selection_counts(&reading->selection, (uint32_t)sample->counter_id))
		return false;
	if (reading->count_samples)
		sample->weight = 1;
	if (sample->register_mask && !reading->can_unwind) {
		reading->has_foreign_stacks = true;
		sample->register_mask = 0;
		sample->truncated = UNWIND_NO_CFI;
	}
	reading->has_chains |= sample->chain_length || sample->stack.len;
	reading->shallow_count += !sample->register_mask && is_shallow(sample);
	if (!reading->first_sample_ns)
		reading->first_sample_ns = event->time_ns;
	if (event->time_ns > reading->last_sample_ns)
		reading->last_sample_ns = event->time_ns;
	return true;
}

static void complete_mmap(struct reading *reading, struct event *event)
{
	struct event_mmap *mmap = &event->mmap;
	if (!mmap->build_id_size) {
		struct build_id id = perf_data_info_build_id(&reading->file.info, mmap->path);
		event_mmap_set_build_id(mmap, &id);
	}
	reading->has_build_ids |= mmap->build_id_size > 0;
	if (!reading->inodes_are_ours)
		mmap->inode = 0;
}

/* A thread is still sampled while the kernel takes it down, and --off-cpu's sums come last of all.
 * So a thread keeps its name and code until its number is used again. */
static bool hold_back_exit(struct reading *reading, const struct event *event)
{
	if (event->kind == EVENT_EXIT && event->pid != INTMAP_NONE) {
		intmap_put(&reading->exited, event->tid, event->pid);
		return true;
	}
	uint32_t pid = intmap_get(&reading->exited, event->tid);
	if (event->kind == EVENT_FORK && pid != INTMAP_NONE) {
		intmap_remove(&reading->exited, event->tid);
		pipeline_push(reading->pipeline, &(struct event){.kind = EVENT_EXIT,
								 .pid = pid,
								 .tid = event->tid,
								 .time_ns = event->time_ns});
	}
	return false;
}

static void deliver(void *context, const struct event *due)
{
	struct reading *reading = context;
	struct event event = *due;
	if (!reading->pipeline)
		start_pipeline(reading);
	if (!reading->file.info.mark.ptr && hold_back_exit(reading, &event))
		return;
	if (event.kind == EVENT_MMAP)
		complete_mmap(reading, &event);
	/* A sample that lies in the mapped file stays there. */
	struct span file = reading->file.bytes;
	pipeline_lend(reading->pipeline,
		      event.kind == EVENT_SAMPLE &&
			      (uintptr_t)event.sample.stack.ptr - (uintptr_t)file.ptr < file.len);
	if (event.kind != EVENT_SAMPLE || complete_sample(reading, &event))
		pipeline_push(reading->pipeline, &event);
}

static void end_round(struct reading *reading)
{
	/* Up to the first real time, all is made up by perf and the description may yet grow. */
	if (reading->settled_ns)
		event_queue_deliver(reading->queue, reading->settled_ns,
				    (struct event_sink){deliver, reading});
	reading->settled_ns = reading->newest_ns;
}

/* The kernel's own mapping is named after a symbol, and has that symbol's address as its offset. */
static void find_kernel(struct recording *recording, const struct event_mmap *mmap)
{
	struct span anchor = mmap->path;
	if (!span_eat(&anchor, PERF_DATA_KERNEL_NAME))
		return;
	if (anchor.len && mmap->file_offset) {
		recording->kernel.anchor = recording_keep(recording, anchor);
		recording->kernel.anchor_addr = mmap->file_offset;
	}
	recording->kernel.build_id = event_mmap_build_id(mmap);
}

static void mark_sample(struct reading *reading, uint16_t misc, struct event_sample *sample)
{
	const struct perf_data_info *info = &reading->file.info;
	const struct perf_event_attr *attr = &info->counters.items[sample->counter_id].attr;
	reading->recording->is_from_perf = !info->mark.ptr;
	if (info->mark.ptr) {
		uint8_t end = misc >> PERF_DATA_SAMPLE_END_SHIFT & PERF_DATA_SAMPLE_END_MASK;
		sample->truncated = end < UNWIND_END_COUNT ? end : UNWIND_BAD_FRAME;
		sample->state = misc & PERF_DATA_SAMPLE_BLOCKED ? SAMPLE_BLOCKED
				: misc & PERF_DATA_SAMPLE_READY ? SAMPLE_READY
								: SAMPLE_RUNNING;
		if (misc & PERF_DATA_SAMPLE_WAKES_NEXT)
			sample->state = SAMPLE_WAKES;
	} else if (!sample->register_mask) {
		size_t limit = attr->sample_max_stack ? attr->sample_max_stack : USUAL_CHAIN_LIMIT;
		if (sample->chain_length < limit || count_frames(sample) != limit)
			return;
		/* A frame pointer that points at itself fills the chain with zeros. */
		bool loops = !sample->chain[sample->chain_length - 1];
		sample->truncated = loops ? UNWIND_BAD_CHAIN : UNWIND_COPY_SHORT;
		reading->recording->chains_are_limited = true;
	}
}

static void take_kernel_record(struct reading *reading, struct perf_event_header header,
			       struct span record)
{
	const struct perf_data_info *info = &reading->file.info;
	uint32_t counter = perf_data_info_counter_of(info, record);
	struct event event;
	enum perf_decoded decoded =
		counter == INTMAP_NONE
			? PERF_DECODED_DAMAGED
			: perf_decode(&info->counters.items[counter].attr, record, &event);
	bool is_wait = decoded == PERF_DECODED_EVENT && event.kind == EVENT_SAMPLE &&
		       off_cpu_is_counter(&info->counters.items[counter]);
	if (is_wait && off_cpu_is_timeless(&event))
		event.time_ns = reading->newest_ns;
	if (is_wait && !off_cpu_unpack(&info->counters.items[counter].attr, record, &event,
				       &reading->off_cpu_chain))
		decoded = PERF_DECODED_DAMAGED;
	reading->damaged_count += decoded == PERF_DECODED_DAMAGED;
	reading->has_deferred_chains |= header.type == RECORD_CALLCHAIN_DEFERRED;
	if (decoded != PERF_DECODED_EVENT || event.kind == EVENT_SWITCH)
		return;
	if (event.kind == EVENT_SAMPLE) {
		event.sample.counter_id = counter;
		mark_sample(reading, header.misc, &event.sample);
	} else if (event.kind == EVENT_MMAP && event.pid == EVENT_KERNEL_PID) {
		/* Our own files describe the kernel when a sample first enters it. */
		if (!reading->pipeline || info->mark.ptr)
			find_kernel(reading->recording, &event.mmap);
		return;
	}
	if (event.time_ns > reading->newest_ns)
		reading->newest_ns = event.time_ns;
	if (event.kind == EVENT_SAMPLE && !is_wait &&
	    perf_data_records_is_lasting(reading->records, record))
		event_queue_add_borrowed(reading->queue, &event);
	else
		event_queue_add(reading->queue, &event);
}

static bool take_cgroup(struct reading *reading, struct span record)
{
	struct perf_data_cgroup cgroup;
	if (record.len < sizeof cgroup)
		return false;
	memcpy(&cgroup, record.ptr, sizeof cgroup);
	if (cgroup.header.type != PERF_DATA_CGROUP_TYPE ||
	    memcmp(cgroup.magic, PERF_DATA_CGROUP_MAGIC, sizeof cgroup.magic) != 0)
		return false;
	event_queue_add(
		reading->queue,
		&(struct event){EVENT_CGROUP, cgroup.pid, cgroup.pid, cgroup.time_ns,
				.comm.name = perf_data_text(span_drop(record, sizeof cgroup))});
	return true;
}

static void keep_up(struct reading *reading, uint64_t offset)
{
	if (event_queue_bytes(reading->queue) > MAX_QUEUE_BYTES) {
		if (!reading->newest_ns)
			event_queue_deliver(reading->queue, 0,
					    (struct event_sink){deliver, reading});
		end_round(reading);
	}
	record_tell(reading->recording->options, NEWS_STATUS, "reading %s: %" PRIu64 " MB",
		    input_name(reading->file.input), offset / 1000000);
}

static enum perf_data_step read_records(struct reading *reading, uint64_t *end_offset)
{
	struct perf_data_records *records = reading->records =
		perf_data_records_new(&reading->file);
	enum perf_data_step step;
	struct span record;
	for (size_t count = 1;
	     (step = perf_data_records_next(records, &record)) == PERF_DATA_RECORD; count++) {
		struct perf_event_header header;
		memcpy(&header, record.ptr, sizeof header);
		if (header.type < RECORD_FIRST_OF_PERF)
			take_kernel_record(reading, header, record);
		else if (header.type == RECORD_FINISHED_ROUND)
			end_round(reading);
		else if (!take_cgroup(reading, record))
			perf_data_info_add_record(&reading->file.info, record);
		if (count % CHECK_EVERY_RECORDS == 0)
			keep_up(reading, perf_data_records_offset(records));
	}
	*end_offset = perf_data_records_offset(records);
	perf_data_records_free(records);

	event_queue_deliver(reading->queue, UINT64_MAX, (struct event_sink){deliver, reading});
	if (reading->pipeline)
		pipeline_finish(reading->pipeline, reading->last_sample_ns);
	record_tell(reading->recording->options, NEWS_STATUS, "%s", "");
	return step;
}

/* Appends nothing if the file is whole. */
static void describe_end(const struct perf_data_file *file, enum perf_data_step step,
			 uint64_t offset, struct buffer *out)
{
	const char *name = input_name(file->input);
	if (file->failure.message[0])
		buffer_printf(out, "%s, so it ends at byte %" PRIu64, file->failure.message,
			      offset);
	else if (perf_data_file_has_shrunk(file))
		buffer_printf(out, "%s was cut short while it was being read, by byte %" PRIu64,
			      name, offset);
	else if (step == PERF_DATA_DAMAGED)
		buffer_printf(out, "%s is damaged at byte %" PRIu64, name, offset);
	else if (step == PERF_DATA_CUT || (file->unfinished && file->data_end == UINT64_MAX))
		buffer_printf(out, "%s is cut short at byte %" PRIu64, name, offset);
}

static void add_notes(struct reading *reading, struct span end)
{
	struct recording *recording = reading->recording;
	const struct perf_data_info *info = &reading->file.info;
	const char *name = input_name(reading->file.input);
	if (end.len)
		recording_note(recording, "%.*s: only the samples before that are counted.",
			       SPAN_ARG(end));
	else if (reading->file.unfinished)
		recording_note(recording, "%s is cut short or damaged after its last sample.",
			       name);
	if (reading->damaged_count)
		recording_note(recording, "%s has %" PRIu64 " damaged record%s, left out.", name,
			       reading->damaged_count, reading->damaged_count == 1 ? "" : "s");
	if (info->mark.ptr)
		return;
	if (!reading->inodes_are_ours && !reading->has_build_ids)
		recording_note(
			recording,
			"%s has no build ids, so names are wrong if a binary is not the one "
			"that was recorded; perf record --buildid-mmap stores them as it goes.",
			name);
	if (reading->has_foreign_stacks)
		recording_note(recording,
			       "Stacks from %s cannot be unwound here: use frame pointers and perf "
			       "record -g, or read %s through perf script.",
			       info->arch, name);
	else if (reading->has_deferred_chains || !reading->has_chains ||
		 perf_data_selection_uses_branches(&reading->selection))
		remedy_note(recording, REMEDY_CALL_GRAPH_DWARF, "%s has no call stacks%s.", name,
			    reading->has_chains ? " of a kind that flamekit reads" : "");
	else if (reading->shallow_count * 100 >= recording->sample_count * NOTABLE_PERCENT)
		remedy_note(recording, REMEDY_CALL_GRAPH_DWARF,
			    "%.0f%% of the stacks have no callers, which happens when perf record "
			    "-g meets code without frame pointers.",
			    100.0 * (double)reading->shallow_count /
				    (double)recording->sample_count);
}

static bool explain_emptiness(struct reading *reading, struct span end, struct error *err)
{
	const struct perf_data_info *info = &reading->file.info;
	const char *name = input_name(reading->file.input);
	if (!perf_data_selection_check(&reading->selection, err))
		return error_set(err, "%s: %s", name, err->message);
	if (end.len)
		return error_set(err, "%.*s, before its first sample", SPAN_ARG(end));
	if (reading->damaged_count)
		return error_set(err, "%s is damaged: none of its samples can be read", name);
	if (info->is_stat)
		return error_set(
			err, "%s has counts from perf stat, and no samples: use perf record", name);
	return error_set(err, "%s has no samples: the program ran too briefly, or was idle", name);
}

static void describe_recording(struct reading *reading)
{
	struct recording *recording = reading->recording;
	const struct perf_data_info *info = &reading->file.info;
	perf_data_selection_describe(&reading->selection, recording);
	if (info->command && !recording->command)
		recording->command = recording_keep(recording, span_of(info->command));
	recording->start_ns = reading->first_sample_ns;
	if (reading->first_sample_ns)
		recording->duration_ns = reading->last_sample_ns - reading->first_sample_ns;
	if (info->clock_ns)
		recording->clock = (struct recording_clock){info->clock_ns, info->unix_ns};
	perf_data_mark_apply(info->mark, recording);
	if (reading->count_samples)
		recording->unit = UNIT_SAMPLES;
}

/* They are known only when the recording ends, and so lie after the samples that need them. */
static void read_saved_names(struct reading *reading)
{
	const struct perf_data_file *file = &reading->file;
	uint64_t size = perf_data_mark_number(file->info.mark, "names_size");
	struct span rest = span_drop(span_drop(file->bytes, file->data_end),
				     perf_data_mark_number(file->info.mark, "names_offset"));
	rest = span_take(rest, size);
	struct saved_names_reader names = {0};
	struct carried *carried = catalogue_carried(reading->recording->catalogue);
	for (struct perf_event_header header; rest.len >= sizeof header;) {
		memcpy(&header, rest.ptr, sizeof header);
		if (header.size > rest.len ||
		    !saved_names_read(&names, span_take(rest, header.size), carried))
			break;
		rest = span_drop(rest, header.size);
	}
	if ((rest.len || names.is_damaged) && !file->unfinished)
		recording_note(reading->recording,
			       "The names that %s carries are damaged, so some are taken from the "
			       "binaries alone.",
			       input_name(file->input));
	saved_names_reader_release(&names);
}

static bool read_file(struct reading *reading, struct error *err)
{
	if (reading->file.info.is_directory)
		return error_set(
			err,
			"%s is one of several files made by perf record --threads: read their "
			"folder through perf script",
			input_name(reading->file.input));
	read_saved_names(reading);
	uint64_t offset;
	enum perf_data_step step = read_records(reading, &offset);
	struct buffer end = {0};
	describe_end(&reading->file, step, offset, &end);
	bool ok = reading->recording->sample_count ||
		  explain_emptiness(reading, buffer_span(&end), err);
	if (ok) {
		add_notes(reading, buffer_span(&end));
		describe_recording(reading);
	}
	buffer_release(&end);
	return ok;
}

bool perf_data_read(struct recording *recording, struct input *input,
		    const struct perf_data_choice *choice, struct error *err)
{
	struct reading reading = {
		.recording = recording,
		.selection = {.info = &reading.file.info, .filter = choice->event},
		.count_samples = choice->count_samples,
		.queue = event_queue_new(),
	};
	bool ok = perf_data_file_open(&reading.file, input, err) && read_file(&reading, err);
	pipeline_free(reading.pipeline);
	event_queue_free(reading.queue);
	intmap_release(&reading.exited);
	free(reading.off_cpu_chain.items);
	perf_data_selection_release(&reading.selection);
	perf_data_file_close(&reading.file);
	return ok;
}
