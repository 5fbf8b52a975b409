#include "record/perfdata/encode.h"

#include "core/base/intmap.h"
#include "record/model/placing.h"
#include "record/perfdata/perf_decode.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>

#define ROUND_BYTES (192u << 10)
/* Later periods may find addresses above those that are known when the kernel is described. */
#define MIN_KERNEL_BYTES (128u << 20)
#define MAX_NAME_LEN (PATH_MAX - 1)

struct sample_record {
	struct perf_event_header header;
	uint64_t ip;
	uint32_t pid, tid;
	uint64_t time_ns; /* followed by the processor if there is one, the period and the chain */
};

#define MAX_CHAIN_LENGTH \
	((PERF_DATA_MAX_RECORD_BYTES - sizeof(struct sample_record)) / sizeof(uint64_t) - 3)

_Static_assert(UNWIND_END_COUNT <= PERF_DATA_SAMPLE_END_MASK + 1, "the format has no more room");

/* The mappings that a reader knows of by now. */
struct told_process {
	uint32_t pid;
	bool is_used; /* in this period */
	struct address_space space;
};

struct perf_data_encoder {
	const struct recording *recording;
	struct buffer out;
	size_t record_start;
	/* By tid: which of the recording's threads has given its name last. */
	struct intmap named;
	ARRAY(struct told_process) processes;
	struct intmap by_pid;
	ARRAY(uint64_t) chain;
	bool has_kernel;
	/* Readers sort by time, so nothing may be dated before the periods that are written. */
	uint64_t floor_ns, newest_ns;
};

static void forget_process(struct perf_data_encoder *encoder, uint32_t pid)
{
	uint32_t index = intmap_get(&encoder->by_pid, pid);
	if (index == INTMAP_NONE)
		return;
	struct told_process *process = &encoder->processes.items[index];
	address_space_release(&process->space);
	*process = encoder->processes.items[--encoder->processes.count];
	intmap_put(&encoder->by_pid, process->pid, index);
	intmap_remove(&encoder->by_pid, pid);
}

static struct told_process *told_process(struct perf_data_encoder *encoder, uint32_t pid)
{
	uint32_t index = intmap_get(&encoder->by_pid, pid);
	if (index == INTMAP_NONE) {
		index = (uint32_t)encoder->processes.count;
		intmap_put(&encoder->by_pid, pid, index);
		ARRAY_PUSH(&encoder->processes, (struct told_process){pid});
	}
	encoder->processes.items[index].is_used = true;
	return &encoder->processes.items[index];
}

struct perf_data_encoder *perf_data_encoder_new(void)
{
	return mem_zalloc(1, sizeof(struct perf_data_encoder));
}

void perf_data_encoder_free(struct perf_data_encoder *encoder)
{
	if (!encoder)
		return;
	while (encoder->processes.count)
		forget_process(encoder, encoder->processes.items[0].pid);
	free(encoder->processes.items);
	free(encoder->chain.items);
	intmap_release(&encoder->by_pid);
	intmap_release(&encoder->named);
	buffer_release(&encoder->out);
	free(encoder);
}

static uint64_t time_in_file(struct perf_data_encoder *encoder, uint64_t time_ns)
{
	if (time_ns > encoder->newest_ns)
		encoder->newest_ns = time_ns;
	return time_ns > encoder->floor_ns ? time_ns : encoder->floor_ns;
}

static void add_u32(struct perf_data_encoder *encoder, uint32_t value)
{
	buffer_add_bytes(&encoder->out, &value, sizeof value);
}

static void add_u64(struct perf_data_encoder *encoder, uint64_t value)
{
	buffer_add_bytes(&encoder->out, &value, sizeof value);
}

/* Followed by at least one NUL, up to a multiple of 8 bytes. */
static void add_name(struct buffer *out, struct span name)
{
	static const char zeros[sizeof(uint64_t)];
	name = span_take(name, MAX_NAME_LEN);
	buffer_add(out, name);
	buffer_add_bytes(out, zeros, sizeof zeros - name.len % sizeof zeros);
}

static void set_size(struct buffer *out, size_t record_start)
{
	uint16_t size = (uint16_t)(out->len - record_start);
	memcpy(out->data + record_start + offsetof(struct perf_event_header, size), &size,
	       sizeof size);
}

static void begin_record(struct perf_data_encoder *encoder, uint32_t type, uint16_t misc)
{
	encoder->record_start = encoder->out.len;
	struct perf_event_header header = {type, misc, sizeof header};
	buffer_add_bytes(&encoder->out, &header, sizeof header);
}

/* Adds what sample_id_all asks for. */
static void end_record(struct perf_data_encoder *encoder, const struct event *event)
{
	add_u32(encoder, event->pid);
	add_u32(encoder, event->tid);
	add_u64(encoder, time_in_file(encoder, event->time_ns));
	if (encoder->recording->processor_count)
		add_u64(encoder, 0);
	set_size(&encoder->out, encoder->record_start);
}

/* The build id is here as well as after the data, so that a file that is cut short has it. */
static void add_mmap(struct perf_data_encoder *encoder, const struct event *event)
{
	const struct event_mmap *mmap = &event->mmap;
	uint16_t misc =
		event->pid == EVENT_KERNEL_PID ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
	begin_record(encoder, PERF_RECORD_MMAP2,
		     mmap->build_id_size ? misc | MISC_MMAP_BUILD_ID : misc);
	add_u32(encoder, event->pid);
	add_u32(encoder, event->tid);
	add_u64(encoder, mmap->start);
	add_u64(encoder, mmap->end - mmap->start);
	add_u64(encoder, mmap->file_offset);
	if (mmap->build_id_size) {
		uint8_t field[4 + EVENT_BUILD_ID_MAX] = {mmap->build_id_size};
		memcpy(field + 4, mmap->build_id, mmap->build_id_size);
		buffer_add_bytes(&encoder->out, field, sizeof field);
	} else {
		add_u64(encoder, 0); /* the device */
		add_u64(encoder, mmap->inode);
		add_u64(encoder, 0); /* the inode's generation */
	}
	add_u32(encoder, PROT_READ | PROT_EXEC);
	add_u32(encoder, MAP_PRIVATE);
	add_name(&encoder->out, mmap->path);
	end_record(encoder, event);
}

static void add_comm(struct perf_data_encoder *encoder, const struct event *event)
{
	begin_record(encoder, PERF_RECORD_COMM, event->comm.exec ? PERF_RECORD_MISC_COMM_EXEC : 0);
	add_u32(encoder, event->pid);
	add_u32(encoder, event->tid);
	add_name(&encoder->out, event->comm.name);
	end_record(encoder, event);
}

static void add_task(struct perf_data_encoder *encoder, const struct event *event)
{
	begin_record(encoder, event->kind == EVENT_FORK ? PERF_RECORD_FORK : PERF_RECORD_EXIT,
		     event->parent.is_past ? PERF_RECORD_MISC_FORK_EXEC : 0);
	add_u32(encoder, event->pid);
	add_u32(encoder, event->parent.pid);
	add_u32(encoder, event->tid);
	add_u32(encoder, event->parent.tid);
	add_u64(encoder, time_in_file(encoder, event->time_ns));
	end_record(encoder, event);
}

static void add_event(struct perf_data_encoder *encoder, const struct event *event)
{
	if (event->kind == EVENT_MMAP) {
		add_mmap(encoder, event);
	} else if (event->kind == EVENT_LOST) {
		begin_record(encoder, PERF_RECORD_LOST, 0);
		add_u64(encoder, PERF_DATA_COUNTER_ID);
		add_u64(encoder, event->lost_count);
		end_record(encoder, event);
	} else {
		intmap_remove(&encoder->named, event->tid);
		if (event->kind == EVENT_COMM ? event->comm.exec : event->pid == event->tid)
			forget_process(encoder, event->pid);
		(event->kind == EVENT_COMM ? add_comm : add_task)(encoder, event);
	}
}

static bool is_in_kernel(const struct recording_address *address)
{
	return address->module && module_kind(address->module) == MODULE_KERNEL;
}

/* It is dated with the sample, and belongs to the first thread, whose exit ends the process. */
static void add_mapping(struct perf_data_encoder *encoder, const struct mapping *mapping,
			const struct sample_record *sample)
{
	struct buffer path = {0};
	add_mmap(encoder, &(struct event){EVENT_MMAP, sample->pid, sample->pid, sample->time_ns,
					  .mmap = placing_describe(mapping, &path)});
	buffer_release(&path);
}

static uint64_t runtime_addr_of(struct perf_data_encoder *encoder,
				const struct recording_address *address,
				struct address_space *space, struct told_process *told,
				const struct sample_record *sample)
{
	const struct mapping *mapping;
	uint64_t runtime_addr = placing_runtime_addr(
		space, (struct unwind_place){address->module, address->elf_vaddr}, &mapping);
	if (mapping && !address_space_has(&told->space, mapping)) {
		address_space_map(&told->space, *mapping);
		add_mapping(encoder, mapping, sample);
	}
	return runtime_addr;
}

/* Fills `chain`, and adds the mappings that it needs. False if it is too deep for a record. */
static bool make_chain(struct perf_data_encoder *encoder, const struct recording_stack *stack,
		       struct sample_record *record)
{
	const struct recording *recording = encoder->recording;
	struct address_space space = layout_view(stack->layout);
	struct told_process *told = told_process(encoder, record->pid);
	uint64_t context = 0;
	encoder->chain.count = 0;
	for (uint32_t at = stack->leaf; at != RECORDING_NONE;
	     at = recording->frames.items[at].caller) {
		if (encoder->chain.count + 2 > MAX_CHAIN_LENGTH)
			return false;
		const struct recording_address *address =
			&recording->addresses.items[recording->frames.items[at].address];
		uint64_t instruction = runtime_addr_of(encoder, address, &space, told, record);
		uint64_t wanted = is_in_kernel(address) ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;
		bool first = wanted != context;
		if (!context) {
			record->ip = instruction;
			if (wanted == PERF_CONTEXT_KERNEL)
				record->header.misc = PERF_RECORD_MISC_KERNEL;
		}
		context = wanted;
		if (first)
			ARRAY_PUSH(&encoder->chain, context);
		/* Readers take the first address of each context as it is, and look one byte
		 * before the others. */
		ARRAY_PUSH(&encoder->chain, instruction + !first);
	}
	return true;
}

/* The history may not have them: a file can begin anywhere, and a source can know a name from
 * elsewhere. */
static void add_labels(struct perf_data_encoder *encoder, const struct recording_thread *thread,
		       uint64_t time_ns)
{
	if (thread->cgroup) {
		struct perf_data_cgroup record = {{PERF_DATA_CGROUP_TYPE},
						  .time_ns = time_in_file(encoder, time_ns),
						  .pid = thread->pid};
		memcpy(record.magic, PERF_DATA_CGROUP_MAGIC, sizeof record.magic);
		size_t start = encoder->out.len;
		buffer_add_bytes(&encoder->out, &record, sizeof record);
		add_name(&encoder->out, span_of(thread->cgroup));
		set_size(&encoder->out, start);
	}
	if (thread->process_name && thread->pid != thread->tid) {
		intmap_remove(&encoder->named, thread->pid);
		add_comm(encoder, &(struct event){EVENT_COMM, thread->pid, thread->pid, time_ns,
						  .comm.name = span_of(thread->process_name)});
	}
	add_comm(encoder, &(struct event){EVENT_COMM, thread->pid, thread->tid, time_ns,
					  .comm.name = span_of(thread->name)});
}

static void add_stack(struct perf_data_encoder *encoder, const struct recording_sample *sample,
		      unsigned misc)
{
	const struct recording_stack *stack = &encoder->recording->stacks.items[sample->stack];
	const struct recording_thread *thread = &encoder->recording->threads.items[stack->thread];
	if (intmap_get(&encoder->named, thread->tid) != stack->thread) {
		add_labels(encoder, thread, sample->time_ns);
		intmap_put(&encoder->named, thread->tid, stack->thread);
	}

	struct sample_record record = {
		.header = {PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER},
		.pid = thread->pid,
		.tid = thread->tid,
		.time_ns = time_in_file(encoder, sample->time_ns),
	};
	enum unwind_end end = make_chain(encoder, stack, &record) ? stack->end : UNWIND_COPY_SHORT;
	record.header.misc |= end << PERF_DATA_SAMPLE_END_SHIFT;
	if (stack->blocked)
		record.header.misc |= PERF_DATA_SAMPLE_BLOCKED;
	if (stack->ready)
		record.header.misc |= PERF_DATA_SAMPLE_READY;
	record.header.misc |= misc;
	size_t start = encoder->out.len;
	buffer_add_bytes(&encoder->out, &record, sizeof record);
	if (encoder->recording->processor_count) {
		add_u32(encoder, stack->cpu - 1);
		add_u32(encoder, 0);
	}
	add_u64(encoder, sample->weight);
	add_u64(encoder, encoder->chain.count);
	buffer_add_bytes(&encoder->out, encoder->chain.items,
			 encoder->chain.count * sizeof(uint64_t));
	set_size(&encoder->out, start);
}

static void add_sample(struct perf_data_encoder *encoder, const struct recording_sample *sample)
{
	const struct recording_stack *stack = &encoder->recording->stacks.items[sample->stack];
	if (stack->waker)
		add_stack(encoder, &(struct recording_sample){sample->time_ns, 0, stack->waker - 1},
			  PERF_DATA_SAMPLE_WAKES_NEXT);
	add_stack(encoder, sample, 0);
}

uint64_t perf_data_running_kernel_anchor(void)
{
	FILE *symbols = fopen("/proc/kallsyms", "re");
	if (!symbols)
		return 0;
	uint64_t addr = 0;
	for (char line[256]; fgets(line, sizeof line, symbols);) {
		struct span rest = span_trim_end(span_of(line));
		if (span_eat_end(&rest, " " PERF_DATA_KERNEL_ANCHOR)) {
			span_hex_to_u64(span_cut_word(&rest), &addr);
			break;
		}
	}
	fclose(symbols);
	return addr;
}

static void add_loadable_modules(struct perf_data_encoder *encoder)
{
	FILE *modules = fopen("/proc/modules", "re");
	if (!modules)
		return;
	char *line = NULL;
	for (size_t capacity = 0; getline(&line, &capacity, modules) > 0;) {
		/* The name, size, use count, users, state and address. */
		struct span rest = span_of(line), words[6];
		for (size_t i = 0; i < COUNT_OF(words); i++)
			words[i] = span_cut_word(&rest);
		uint64_t size, start;
		if (!span_to_u64(words[1], &size) || !span_hex_to_u64(words[5], &start) || !start)
			continue;
		char *name = mem_format("[%.*s]", SPAN_ARG(words[0]));
		add_mmap(encoder, &(struct event){EVENT_MMAP, EVENT_KERNEL_PID,
						  .mmap = {start, start + size, 0, span_of(name)}});
		free(name);
	}
	free(line);
	fclose(modules);
}

const struct module *perf_data_find_kernel(const struct recording *recording, uint64_t *highest)
{
	const struct module *kernel = NULL;
	*highest = 0;
	for (size_t i = 0; i < recording->addresses.count; i++) {
		const struct recording_address *address = &recording->addresses.items[i];
		if (is_in_kernel(address) && address->elf_vaddr >= *highest) {
			kernel = address->module;
			*highest = address->elf_vaddr;
		}
	}
	return kernel;
}

/* perf needs these to name the kernel's functions, and the anchor lets it and us shift the
 * addresses of another boot. */
static void add_kernel_mappings(struct perf_data_encoder *encoder)
{
	const struct recording *recording = encoder->recording;
	uint64_t highest;
	const struct module *kernel = perf_data_find_kernel(recording, &highest);
	if (!kernel)
		return;
	encoder->has_kernel = true;
	const char *anchor =
		recording->kernel.anchor ? recording->kernel.anchor : PERF_DATA_KERNEL_ANCHOR;
	uint64_t start = recording->kernel.anchor ? recording->kernel.anchor_addr
						  : perf_data_running_kernel_anchor();
	if (start < UINT64_MAX - 2 * MIN_KERNEL_BYTES && highest < start + MIN_KERNEL_BYTES)
		highest = start + MIN_KERNEL_BYTES;
	char *name = mem_format(PERF_DATA_KERNEL_NAME "%s", anchor);
	struct event event = {EVENT_MMAP, EVENT_KERNEL_PID,
			      .mmap = {start, start ? highest + 2 : 0, start, span_of(name)}};
	event_mmap_set_build_id(&event.mmap, module_build_id(kernel));
	add_mmap(encoder, &event);
	free(name);
	add_loadable_modules(encoder);
}

/* A process whose exit was never seen must not hold its modules for ever. */
static void end_period(struct perf_data_encoder *encoder)
{
	for (size_t i = encoder->processes.count; i-- > 0;) {
		struct told_process *process = &encoder->processes.items[i];
		if (!process->is_used)
			forget_process(encoder, process->pid);
		else
			process->is_used = false;
	}
	intmap_release(&encoder->named);
	encoder->floor_ns = encoder->newest_ns;
}

void perf_data_encode(struct perf_data_encoder *encoder, const struct recording *recording,
		      void (*take)(void *context, struct span records), void *context)
{
	encoder->recording = recording;
	if (!encoder->has_kernel)
		add_kernel_mappings(encoder);
	const struct event *history = recording->history.items;
	const struct recording_sample *samples = recording->samples.items;
	size_t event = 0, sample = 0;
	for (bool more = true; more;) {
		bool has_event = event < recording->history.count;
		bool has_sample = sample < recording->samples.count;
		more = has_event || has_sample;
		/* At equal times a mapping precedes the sample, and an exit follows it. */
		if (has_event && (!has_sample || history[event].time_ns < samples[sample].time_ns ||
				  (history[event].time_ns == samples[sample].time_ns &&
				   history[event].kind != EVENT_EXIT)))
			add_event(encoder, &history[event++]);
		else if (has_sample)
			add_sample(encoder, &samples[sample++]);
		if (!more || encoder->out.len >= ROUND_BYTES) {
			begin_record(encoder, RECORD_FINISHED_ROUND, 0);
			take(context, buffer_span(&encoder->out));
			encoder->out.len = 0;
		}
	}
	end_period(encoder);
}

void perf_data_encode_build_id(struct buffer *out, const struct module *module)
{
	struct event_mmap id = {0};
	event_mmap_set_build_id(&id, module_build_id(module));
	if (!id.build_id_size)
		return;
	bool in_kernel = module_kind(module) == MODULE_KERNEL;
	struct perf_data_build_id entry = {
		.header.misc = PERF_DATA_BUILD_ID_HAS_SIZE |
			       (in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER),
		.pid = EVENT_KERNEL_PID, /* here it means the host, as against a guest */
		.size = id.build_id_size,
	};
	memcpy(entry.bytes, id.build_id, sizeof entry.bytes);
	size_t start = out->len;
	buffer_add_bytes(out, &entry, sizeof entry);
	add_name(out, span_of(module_path(module)));
	set_size(out, start);
}
