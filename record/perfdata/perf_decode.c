#include "record/perfdata/perf_decode.h"

#include "record/perfdata/fields.h"

#include <sys/mman.h>

/* Newer than some of the kernel headers that we build with. */
#define FORMAT_LOST (1u << 4)
#define BRANCH_HW_INDEX (1u << 17)
#define BRANCH_COUNTERS (1u << 19)

#define WORD sizeof(uint64_t)

static const uint64_t *take_words(struct fields *fields, uint64_t count)
{
	fields->overrun |= (uintptr_t)fields->rest.ptr % WORD != 0;
	return fields->overrun ? NULL : (const void *)fields_items(fields, count, WORD).ptr;
}

static struct span take_string(struct fields *fields)
{
	return span_cut(&fields->rest, '\0');
}

static void take_task(struct fields *fields, struct event *event)
{
	event->pid = fields_u32(fields);
	event->tid = fields_u32(fields);
}

static size_t count_bits(uint64_t bits)
{
	return (size_t)__builtin_popcountll(bits);
}

static void skip_counter_values(struct fields *fields, uint64_t format)
{
	uint64_t count = format & PERF_FORMAT_GROUP ? fields_u64(fields) : 1;
	uint64_t times = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	fields_items(fields, count_bits(format & times), WORD);
	fields_items(fields, count,
		     WORD * (1 + count_bits(format & (PERF_FORMAT_ID | FORMAT_LOST))));
}

static void skip_branches(struct fields *fields, uint64_t branch_type)
{
	uint64_t count = fields_u64(fields);
	if (branch_type & BRANCH_HW_INDEX)
		fields_u64(fields);
	fields_items(fields, count, (branch_type & BRANCH_COUNTERS ? 4 : 3) * WORD);
}

static void take_user_state(struct fields *fields, const struct perf_event_attr *attr,
			    struct event_sample *sample)
{
	uint64_t abi = attr->sample_type & PERF_SAMPLE_REGS_USER ? fields_u64(fields) : 0;
	if (abi != PERF_SAMPLE_REGS_ABI_NONE) {
		sample->is_32_bit = abi == PERF_SAMPLE_REGS_ABI_32;
		sample->register_mask = attr->sample_regs_user;
		sample->registers = take_words(fields, count_bits(sample->register_mask));
	}
	uint64_t slot_size = attr->sample_type & PERF_SAMPLE_STACK_USER ? fields_u64(fields) : 0;
	if (slot_size) {
		struct span slot = fields_items(fields, slot_size, 1);
		uint64_t filled = fields_u64(fields);
		fields->overrun |= filled > slot_size;
		sample->stack = span_take(slot, filled);
		sample->stack_is_cut = filled == slot_size;
	}
}

static void take_sample(struct fields *fields, const struct perf_event_attr *attr, unsigned misc,
			struct event *event)
{
	struct event_sample *sample = &event->sample;
	uint64_t type = attr->sample_type;
	event->kind = EVENT_SAMPLE;
	sample->in_kernel = (misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
	sample->is_precise = misc & PERF_RECORD_MISC_EXACT_IP;
	sample->weight = !attr->freq && attr->sample_period ? attr->sample_period : 1;

	if (type & PERF_SAMPLE_IDENTIFIER)
		sample->counter_id = fields_u64(fields);
	if (type & PERF_SAMPLE_IP)
		sample->ip = fields_u64(fields);
	if (type & PERF_SAMPLE_TID)
		take_task(fields, event);
	if (type & PERF_SAMPLE_TIME)
		event->time_ns = fields_u64(fields);
	if (type & PERF_SAMPLE_ADDR)
		fields_u64(fields);
	if (type & PERF_SAMPLE_ID)
		sample->counter_id = fields_u64(fields);
	if (type & PERF_SAMPLE_STREAM_ID)
		fields_u64(fields);
	if (type & PERF_SAMPLE_CPU) {
		sample->cpu = fields_u32(fields) + 1;
		fields_u32(fields);
	}
	if (type & PERF_SAMPLE_PERIOD)
		sample->weight = fields_u64(fields);
	if (type & PERF_SAMPLE_READ)
		skip_counter_values(fields, attr->read_format);
	if (type & PERF_SAMPLE_CALLCHAIN) {
		sample->chain_length = fields_u64(fields);
		sample->chain = take_words(fields, sample->chain_length);
	}
	if (type & PERF_SAMPLE_RAW)
		fields_items(fields, fields_u32(fields), 1);
	if (type & PERF_SAMPLE_BRANCH_STACK)
		skip_branches(fields, attr->branch_sample_type);
	take_user_state(fields, attr, sample);
}

/* Any other record says at its end whom it is about and when it was made. */
static void take_trailer(struct fields *fields, const struct perf_event_attr *attr,
			 struct event *event)
{
	uint64_t present = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
			   PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
	uint64_t type = attr->sample_id_all ? attr->sample_type & present : 0;
	size_t size = count_bits(type) * WORD;
	if (size > fields->rest.len) {
		fields->overrun = true;
		return;
	}
	struct fields trailer = {span_drop(fields->rest, fields->rest.len - size), false};
	fields->rest.len -= size;
	if (type & PERF_SAMPLE_TID)
		take_task(&trailer, event);
	if (type & PERF_SAMPLE_TIME)
		event->time_ns = fields_u64(&trailer);
}

/* False for a mapping that holds no code. */
static bool take_mmap(struct fields *fields, struct perf_event_header header, struct event *event)
{
	struct event_mmap *map = &event->mmap;
	bool is_code = !(header.misc & PERF_RECORD_MISC_MMAP_DATA);
	event->kind = EVENT_MMAP;
	take_task(fields, event);
	map->start = fields_u64(fields);
	if (__builtin_add_overflow(map->start, fields_u64(fields), &map->end))
		map->end = UINT64_MAX;
	map->file_offset = fields_u64(fields);
	if (header.type == PERF_RECORD_MMAP2) {
		if (header.misc & MISC_MMAP_BUILD_ID) {
			uint8_t size[4] = {0};
			fields_into(fields, size, sizeof size);
			fields_into(fields, map->build_id, EVENT_BUILD_ID_MAX);
			map->build_id_size = size[0] <= EVENT_BUILD_ID_MAX ? size[0] : 0;
		} else {
			fields_u64(fields); /* the device */
			map->inode = fields_u64(fields);
			fields_u64(fields); /* the inode's generation */
		}
		/* perf leaves the protection at 0 in some records that it makes up. */
		uint32_t protection = fields_u32(fields);
		is_code = is_code && (!protection || protection & PROT_EXEC);
		fields_u32(fields);
	}
	map->path = take_string(fields);
	return is_code;
}

static void take_life_event(struct fields *fields, enum event_kind kind, struct event *event)
{
	event->kind = kind;
	event->pid = fields_u32(fields);
	event->parent.pid = fields_u32(fields);
	event->tid = fields_u32(fields);
	event->parent.tid = fields_u32(fields);
	fields_u64(fields); /* the time again; it is ordered by the trailer's, like the rest */
}

/* False if the record is of no use. */
static bool take_side_band(struct fields *fields, const struct perf_event_attr *attr,
			   struct perf_event_header header, struct event *event)
{
	take_trailer(fields, attr, event);
	switch (header.type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		return take_mmap(fields, header, event);
	case PERF_RECORD_COMM:
		event->kind = EVENT_COMM;
		take_task(fields, event);
		event->comm.name = take_string(fields);
		event->comm.exec = header.misc & PERF_RECORD_MISC_COMM_EXEC;
		return true;
	case PERF_RECORD_FORK:
		take_life_event(fields, EVENT_FORK, event);
		event->parent.is_past = header.misc & PERF_RECORD_MISC_FORK_EXEC;
		return true;
	case PERF_RECORD_EXIT:
		take_life_event(fields, EVENT_EXIT, event);
		return true;
	case PERF_RECORD_LOST:
	case PERF_RECORD_LOST_SAMPLES:
		event->kind = EVENT_LOST;
		if (header.type == PERF_RECORD_LOST)
			fields_u64(fields); /* the counter's id */
		event->lost_count = fields_u64(fields);
		/* At the end perf sums up the losses once more, in records without a time. */
		return header.type == PERF_RECORD_LOST || event->time_ns;
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		event->kind = EVENT_SWITCH;
		event->change.out = header.misc & PERF_RECORD_MISC_SWITCH_OUT;
		event->change.preempted = header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
		return true;
	default:
		fields->overrun = false;
		return false;
	}
}

enum perf_decoded perf_decode(const struct perf_event_attr *attr, struct span record,
			      struct event *event)
{
	struct fields fields = {record, false};
	struct perf_event_header header = {0};
	fields_into(&fields, &header, sizeof header);
	if (fields.overrun)
		return PERF_DECODED_DAMAGED;

	memset(event, 0, sizeof *event);
	bool useful = true;
	if (header.type == PERF_RECORD_SAMPLE)
		take_sample(&fields, attr, header.misc, event);
	else
		useful = take_side_band(&fields, attr, header, event);
	if (fields.overrun)
		return PERF_DECODED_DAMAGED;
	return useful ? PERF_DECODED_EVENT : PERF_DECODED_OTHER;
}
