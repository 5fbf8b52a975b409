#include "record/perfdata/info.h"

#include "core/base/text.h"
#include "record/perfdata/fields.h"

void perf_data_info_release(struct perf_data_info *info)
{
	free(info->counters.items);
	intmap_release(&info->counter_of_id);
	names_free(info->paths);
	free(info->build_ids.items);
	arena_release(&info->arena);
}

static const char *keep(struct perf_data_info *info, struct span text)
{
	return text.len ? arena_copy(&info->arena, text).ptr : NULL;
}

static struct span take_string(struct fields *in)
{
	return perf_data_text(fields_items(in, fields_u32(in), 1));
}

void perf_data_info_add_counter(struct perf_data_info *info, struct span attr, struct span ids)
{
	struct perf_data_counter counter = {0};
	memcpy(&counter.attr, attr.ptr, span_take(attr, sizeof counter.attr).len);
	for (struct fields in = {ids}; in.rest.len >= sizeof(uint64_t);)
		intmap_put(&info->counter_of_id, fields_u64(&in), (uint32_t)info->counters.count);
	ARRAY_PUSH(&info->counters, counter);
}

static void add_build_id(struct perf_data_info *info, struct span record)
{
	struct fields in = {record};
	struct perf_data_build_id entry = {0};
	fields_into(&in, &entry, sizeof entry);
	if (in.overrun)
		return;
	struct span bytes = {(const char *)entry.bytes, sizeof entry.bytes};
	if (entry.header.misc & PERF_DATA_BUILD_ID_HAS_SIZE)
		bytes = span_take(bytes, entry.size);
	struct build_id id = build_id_of(bytes);

	if (!info->paths)
		info->paths = names_new();
	name_id path = names_intern(info->paths, perf_data_text(in.rest));
	if (path == info->build_ids.count)
		ARRAY_PUSH(&info->build_ids, id);
	else if (!build_id_equal(&id, &info->build_ids.items[path]))
		info->build_ids.items[path] = (struct build_id){0};
}

static void add_build_ids(struct perf_data_info *info, struct fields *in)
{
	while (in->rest.len) {
		struct perf_event_header header = {0};
		fields_into(&(struct fields){in->rest}, &header, sizeof header);
		if (header.size < sizeof header || in->overrun)
			return;
		add_build_id(info, fields_items(in, header.size, 1));
	}
}

static bool names_a_target(struct span word)
{
	static const char *const flags[] = {"-p",	  "--pid", "-t",    "--tid", "-a",
					    "--all-cpus", "-C",	   "--cpu", "-u",    "--uid"};
	for (size_t i = 0; i < COUNT_OF(flags); i++)
		if (span_starts(word, flags[i]))
			return true;
	return false;
}

/* The workload is known only if `--` sets it apart, and beside another target it is just a timer,
 * as in `-p 12 -- sleep 5`. Otherwise perf's whole command stands in. */
static void add_command(struct perf_data_info *info, struct fields *in)
{
	struct buffer line = {0};
	bool in_workload = false, has_target = false;
	for (uint32_t count = fields_u32(in); count && !in->overrun; count--) {
		struct span word = take_string(in);
		has_target |= names_a_target(word);
		if (!in_workload && !has_target && count > 1 && span_is(word, "--")) {
			in_workload = true;
			line.len = 0;
			continue;
		}
		if (line.len)
			buffer_add_char(&line, ' ');
		text_add_shell_word(&line, word);
	}
	info->command = keep(info, buffer_span(&line));
	buffer_release(&line);
}

static void add_event_names(struct perf_data_info *info, struct fields *in)
{
	uint32_t count = fields_u32(in), attr_size = fields_u32(in);
	for (uint32_t i = 0; i < count && i < info->counters.count && !in->overrun; i++) {
		fields_items(in, attr_size, 1);
		size_t id_count = fields_u32(in);
		info->counters.items[i].name = keep(info, take_string(in));
		fields_items(in, id_count, sizeof(uint64_t));
	}
}

void perf_data_info_add_feature(struct perf_data_info *info, uint64_t feature, struct span bytes)
{
	struct fields in = {bytes};
	switch (feature) {
	case FEATURE_BUILD_ID:
		add_build_ids(info, &in);
		break;
	case FEATURE_HOSTNAME:
		info->hostname = keep(info, take_string(&in));
		break;
	case FEATURE_OS_RELEASE:
		info->os_release = keep(info, take_string(&in));
		break;
	case FEATURE_ARCH:
		info->arch = keep(info, take_string(&in));
		break;
	case FEATURE_COMMAND_LINE:
		add_command(info, &in);
		break;
	case FEATURE_EVENT_NAMES:
		add_event_names(info, &in);
		break;
	case FEATURE_CLOCK_DATA:
		fields_items(&in, 2, sizeof(uint32_t)); /* a version, and which clock it is */
		info->unix_ns = fields_u64(&in);
		info->clock_ns = fields_u64(&in);
		break;
	case FEATURE_STAT:
		info->is_stat = true;
		break;
	case FEATURE_DIRECTORY:
		info->is_directory = true;
		break;
	default:
		break;
	}
}

static void add_attr_record(struct perf_data_info *info, struct span body)
{
	uint32_t size = fields_u32(
		&(struct fields){span_drop(body, offsetof(struct perf_event_attr, size))});
	if (size >= PERF_ATTR_SIZE_VER0 && size <= body.len)
		perf_data_info_add_counter(info, span_take(body, size), span_drop(body, size));
}

static void add_update_record(struct perf_data_info *info, struct fields *in)
{
	uint64_t what = fields_u64(in);
	uint32_t counter = intmap_get(&info->counter_of_id, fields_u64(in));
	if (what == PERF_DATA_UPDATE_NAME && counter != INTMAP_NONE)
		info->counters.items[counter].name = keep(info, perf_data_text(in->rest));
}

void perf_data_info_add_record(struct perf_data_info *info, struct span record)
{
	struct fields in = {record};
	struct perf_event_header header = {0};
	fields_into(&in, &header, sizeof header);
	if (header.type == RECORD_ATTR) {
		add_attr_record(info, in.rest);
	} else if (header.type == RECORD_BUILD_ID) {
		add_build_id(info, record);
	} else if (header.type == RECORD_EVENT_UPDATE) {
		add_update_record(info, &in);
	} else if (header.type == RECORD_FEATURE) {
		uint64_t feature = fields_u64(&in);
		perf_data_info_add_feature(info, feature, in.rest);
	}
}

/* Where a record holds its counter's id, in bytes; 0 if it does not. perf sees to it that this is
 * the same for all the counters of a file. */
static size_t id_offset(const struct perf_event_attr *attr, bool is_sample, size_t record_size)
{
	const uint64_t before =
		PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
	const uint64_t after = PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
	uint64_t fields = attr->sample_type;
	if (!(fields & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)) ||
	    (!is_sample && !attr->sample_id_all))
		return 0;
	if (fields & PERF_SAMPLE_IDENTIFIER)
		fields = 0;
	size_t words = 1 + (size_t)__builtin_popcountll(fields & (is_sample ? before : after));
	size_t distance = words * sizeof(uint64_t);
	if (is_sample)
		return distance;
	return record_size > distance ? record_size - distance : 0;
}

uint32_t perf_data_info_counter_of(const struct perf_data_info *info, struct span record)
{
	if (info->counters.count <= 1)
		return info->counters.count ? 0 : INTMAP_NONE;
	bool is_sample = fields_u32(&(struct fields){record}) == PERF_RECORD_SAMPLE;
	size_t offset = id_offset(&info->counters.items[0].attr, is_sample, record.len);
	if (!offset)
		return 0;
	uint64_t id = fields_u64(&(struct fields){span_drop(record, offset)});
	uint32_t counter = intmap_get(&info->counter_of_id, id);
	/* The records that perf makes up for what was there before it started have no id. */
	return counter == INTMAP_NONE && (!id || !is_sample) ? 0 : counter;
}

struct build_id perf_data_info_build_id(const struct perf_data_info *info, struct span path)
{
	name_id known = info->paths ? names_find(info->paths, path) : NAME_NONE;
	return known == NAME_NONE ? (struct build_id){0} : info->build_ids.items[known];
}
