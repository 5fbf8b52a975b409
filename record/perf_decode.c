#include "record/perf_decode.h"

#include "record/cursor.h"

#include <sys/mman.h>

/* Newer than some of the kernel headers that we build with. */
#define MISC_MMAP_BUILD_ID (1u << 14)
#define FORMAT_LOST (1u << 4)
#define BRANCH_HW_INDEX (1u << 17)
#define BRANCH_COUNTERS (1u << 19)

#define WORD sizeof(uint64_t)

static const uint64_t *take_words(struct cursor *cursor, uint64_t count)
{
	cursor->overrun |= (uintptr_t)cursor->rest.ptr % WORD != 0;
	return cursor->overrun ? NULL : (const void *)cursor_items(cursor, count, WORD).ptr;
}

static struct span take_string(struct cursor *cursor)
{
	return span_cut(&cursor->rest, '\0');
}

static void take_task(struct cursor *cursor, struct event *event)
{
	event->pid = cursor_u32(cursor);
	event->tid = cursor_u32(cursor);
}

static size_t count_bits(uint64_t bits)
{
	return (size_t)__builtin_popcountll(bits);
}

static void skip_counter_values(struct cursor *cursor, uint64_t format)
{
	uint64_t count = format & PERF_FORMAT_GROUP ? cursor_u64(cursor) : 1;
	uint64_t times = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	cursor_items(cursor, count_bits(format & times), WORD);
	cursor_items(cursor, count,
		     WORD * (1 + count_bits(format & (PERF_FORMAT_ID | FORMAT_LOST))));
}

static void skip_branches(struct cursor *cursor, uint64_t branch_type)
{
	uint64_t count = cursor_u64(cursor);
	if (branch_type & BRANCH_HW_INDEX)
		cursor_u64(cursor);
	cursor_items(cursor, count, (branch_type & BRANCH_COUNTERS ? 4 : 3) * WORD);
}

static void take_user_state(struct cursor *cursor, const struct perf_event_attr *attr,
			    struct event_sample *sample)
{
	uint64_t abi = attr->sample_type & PERF_SAMPLE_REGS_USER ? cursor_u64(cursor) : 0;
	if (abi != PERF_SAMPLE_REGS_ABI_NONE) {
		sample->is_32_bit = abi == PERF_SAMPLE_REGS_ABI_32;
		sample->register_mask = attr->sample_regs_user;
		sample->registers = take_words(cursor, count_bits(sample->register_mask));
	}
	uint64_t slot_size = attr->sample_type & PERF_SAMPLE_STACK_USER ? cursor_u64(cursor) : 0;
	if (slot_size) {
		struct span slot = cursor_items(cursor, slot_size, 1);
		uint64_t filled = cursor_u64(cursor);
		cursor->overrun |= filled > slot_size;
		sample->stack = span_take(slot, filled);
		sample->stack_is_cut = filled == slot_size;
	}
}

static void take_sample(struct cursor *cursor, const struct perf_event_attr *attr, unsigned misc,
			struct event *event)
{
	struct event_sample *sample = &event->sample;
	uint64_t type = attr->sample_type;
	event->kind = EVENT_SAMPLE;
	sample->in_kernel = (misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
	sample->weight = !attr->freq && attr->sample_period ? attr->sample_period : 1;

	if (type & PERF_SAMPLE_IDENTIFIER)
		sample->counter_id = cursor_u64(cursor);
	if (type & PERF_SAMPLE_IP)
		sample->ip = cursor_u64(cursor);
	if (type & PERF_SAMPLE_TID)
		take_task(cursor, event);
	if (type & PERF_SAMPLE_TIME)
		event->time_ns = cursor_u64(cursor);
	if (type & PERF_SAMPLE_ADDR)
		cursor_u64(cursor);
	if (type & PERF_SAMPLE_ID)
		sample->counter_id = cursor_u64(cursor);
	cursor_items(cursor, count_bits(type & (PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU)), WORD);
	if (type & PERF_SAMPLE_PERIOD)
		sample->weight = cursor_u64(cursor);
	if (type & PERF_SAMPLE_READ)
		skip_counter_values(cursor, attr->read_format);
	if (type & PERF_SAMPLE_CALLCHAIN) {
		sample->chain_length = cursor_u64(cursor);
		sample->chain = take_words(cursor, sample->chain_length);
	}
	if (type & PERF_SAMPLE_RAW)
		cursor_items(cursor, cursor_u32(cursor), 1);
	if (type & PERF_SAMPLE_BRANCH_STACK)
		skip_branches(cursor, attr->branch_sample_type);
	take_user_state(cursor, attr, sample);
}

/* Any other record says at its end whom it is about and when it was made. */
static void take_trailer(struct cursor *cursor, const struct perf_event_attr *attr,
			 struct event *event)
{
	uint64_t fields = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
			  PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
	uint64_t type = attr->sample_id_all ? attr->sample_type & fields : 0;
	size_t size = count_bits(type) * WORD;
	if (size > cursor->rest.len) {
		cursor->overrun = true;
		return;
	}
	struct cursor trailer = {span_drop(cursor->rest, cursor->rest.len - size), false};
	cursor->rest.len -= size;
	if (type & PERF_SAMPLE_TID)
		take_task(&trailer, event);
	if (type & PERF_SAMPLE_TIME)
		event->time_ns = cursor_u64(&trailer);
}

/* False for a mapping that holds no code. */
static bool take_mmap(struct cursor *cursor, struct perf_event_header header, struct event *event)
{
	struct event_mmap *map = &event->mmap;
	bool is_code = !(header.misc & PERF_RECORD_MISC_MMAP_DATA);
	event->kind = EVENT_MMAP;
	take_task(cursor, event);
	map->start = cursor_u64(cursor);
	if (__builtin_add_overflow(map->start, cursor_u64(cursor), &map->end))
		map->end = UINT64_MAX;
	map->file_offset = cursor_u64(cursor);
	if (header.type == PERF_RECORD_MMAP2) {
		if (header.misc & MISC_MMAP_BUILD_ID) {
			uint8_t size[4] = {0};
			cursor_into(cursor, size, sizeof size);
			cursor_into(cursor, map->build_id, EVENT_BUILD_ID_MAX);
			map->build_id_size = size[0] <= EVENT_BUILD_ID_MAX ? size[0] : 0;
		} else {
			cursor_u64(cursor); /* the device */
			map->inode = cursor_u64(cursor);
			cursor_u64(cursor); /* the inode's generation */
		}
		/* perf leaves the protection at 0 in some records that it makes up. */
		uint32_t protection = cursor_u32(cursor);
		is_code = is_code && (!protection || protection & PROT_EXEC);
		cursor_u32(cursor);
	}
	map->path = take_string(cursor);
	return is_code;
}

static void take_life_event(struct cursor *cursor, enum event_kind kind, struct event *event)
{
	event->kind = kind;
	event->pid = cursor_u32(cursor);
	event->parent.pid = cursor_u32(cursor);
	event->tid = cursor_u32(cursor);
	event->parent.tid = cursor_u32(cursor);
	cursor_u64(cursor); /* the time again; it is ordered by the trailer's, like the rest */
}

/* False if the record is of no use. */
static bool take_side_band(struct cursor *cursor, const struct perf_event_attr *attr,
			   struct perf_event_header header, struct event *event)
{
	take_trailer(cursor, attr, event);
	switch (header.type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		return take_mmap(cursor, header, event);
	case PERF_RECORD_COMM:
		event->kind = EVENT_COMM;
		take_task(cursor, event);
		event->comm.name = take_string(cursor);
		event->comm.exec = header.misc & PERF_RECORD_MISC_COMM_EXEC;
		return true;
	case PERF_RECORD_FORK:
		take_life_event(cursor, EVENT_FORK, event);
		return true;
	case PERF_RECORD_EXIT:
		take_life_event(cursor, EVENT_EXIT, event);
		return true;
	case PERF_RECORD_LOST:
	case PERF_RECORD_LOST_SAMPLES:
		event->kind = EVENT_LOST;
		if (header.type == PERF_RECORD_LOST)
			cursor_u64(cursor); /* the counter's id */
		event->lost_count = cursor_u64(cursor);
		/* At the end perf sums up the losses once more, in records without a time. */
		return header.type == PERF_RECORD_LOST || event->time_ns;
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		event->kind = EVENT_SWITCH;
		event->change.out = header.misc & PERF_RECORD_MISC_SWITCH_OUT;
		event->change.preempted = header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
		return true;
	default:
		cursor->overrun = false;
		return false;
	}
}

enum perf_decoded perf_decode(const struct perf_event_attr *attr, struct span record,
			      struct event *event)
{
	struct cursor cursor = {record, false};
	struct perf_event_header header = {0};
	cursor_into(&cursor, &header, sizeof header);
	if (cursor.overrun)
		return PERF_DECODED_DAMAGED;

	memset(event, 0, sizeof *event);
	bool useful = true;
	if (header.type == PERF_RECORD_SAMPLE)
		take_sample(&cursor, attr, header.misc, event);
	else
		useful = take_side_band(&cursor, attr, header, event);
	if (cursor.overrun)
		return PERF_DECODED_DAMAGED;
	return useful ? PERF_DECODED_EVENT : PERF_DECODED_OTHER;
}
