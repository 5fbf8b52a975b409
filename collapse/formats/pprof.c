/* pprof's profile.proto, as Go, pprof-rs, Pyroscope and others write it. The messages may come in
 * any order, so they are indexed first, and each is decoded when a sample needs it. */
#include "collapse/export/pprof_fields.h"
#include "collapse/formats/binaries.h"
#include "collapse/formats/line_format.h"
#include "collapse/text/protobuf.h"
#include "core/base/bounds.h"
#include "core/base/intmap.h"

#include <inttypes.h>

/* Many entries can refer to one string, so what is kept of a path or a label is cut to this. */
#define LONGEST_PATH 4096

struct entry {
	struct span bytes;
	bool decoded;
	union {
		struct run_frame function;
		struct frame_run location;
		uint32_t mapping; /* an index in `mapped` */
	};
};

struct mapped_binary {
	const char *path; /* or NULL */
	struct span build_id;
	uint64_t start, end, file_offset;
	bool has_functions, opened;
	struct mapping mapping;
};

struct table {
	ARRAY(struct entry) entries;
	struct intmap by_id;
};

struct pprof {
	struct reader *reader;
	struct error *err;
	ARRAY(struct span) strings;
	ARRAY(struct span) sample_types;
	struct table mappings, locations, functions;
	struct entry no_location;
	uint64_t default_type;
	size_t value_index;
	struct frame_runs runs;
	struct intmap names; /* by the string's index */
	ARRAY(struct mapped_binary) mapped;
	struct binaries *binaries; /* NULL until an address needs a name */
	ARRAY(struct frame_run) stack;
	uint64_t sample_count, negative_count, malformed_count, stray_count;
	bool damaged;
};

/* 0 if the message lacks it. */
static uint64_t number_field(struct pprof *pprof, struct span bytes, uint64_t number)
{
	struct protobuf message = {bytes};
	uint64_t value = 0;
	for (struct protobuf_field field; protobuf_next(&message, &field);)
		if (field.number == number)
			value = field.value;
	pprof->damaged |= message.damaged;
	return value;
}

static struct span string_at(struct pprof *pprof, uint64_t index)
{
	pprof->damaged |= index >= pprof->strings.count;
	return index < pprof->strings.count ? pprof->strings.items[index] : SPAN("");
}

static struct span string_field(struct pprof *pprof, struct span bytes, uint64_t number)
{
	return string_at(pprof, number_field(pprof, bytes, number));
}

/* NULL if it is empty. */
static const char *kept_field(struct pprof *pprof, struct span bytes, uint64_t number)
{
	struct span text = span_take(string_field(pprof, bytes, number), LONGEST_PATH);
	return text.len ? profile_keep(pprof->reader->profile, text) : NULL;
}

static void add_entry(struct pprof *pprof, struct table *table, struct span bytes)
{
	uint64_t id = number_field(pprof, bytes, ENTRY_ID);
	uint32_t index = intmap_get(&table->by_id, id);
	if (index < table->entries.count) {
		table->entries.items[index].bytes = bytes;
		return;
	}
	intmap_put(&table->by_id, id, (uint32_t)table->entries.count);
	ARRAY_PUSH(&table->entries, (struct entry){bytes});
}

static struct entry *find_entry(const struct table *table, uint64_t id)
{
	uint32_t index = intmap_get(&table->by_id, id);
	return index < table->entries.count ? &table->entries.items[index] : NULL;
}

static void release_table(struct table *table)
{
	free(table->entries.items);
	intmap_release(&table->by_id);
}

static void index_profile(struct pprof *pprof, struct span bytes)
{
	struct protobuf message = {bytes};
	for (struct protobuf_field field; protobuf_next(&message, &field);) {
		if (field.number == PROFILE_SAMPLE_TYPE)
			ARRAY_PUSH(&pprof->sample_types, field.bytes);
		else if (field.number == PROFILE_STRING)
			ARRAY_PUSH(&pprof->strings, field.bytes);
		else if (field.number == PROFILE_MAPPING)
			add_entry(pprof, &pprof->mappings, field.bytes);
		else if (field.number == PROFILE_LOCATION)
			add_entry(pprof, &pprof->locations, field.bytes);
		else if (field.number == PROFILE_FUNCTION)
			add_entry(pprof, &pprof->functions, field.bytes);
		else if (field.number == PROFILE_DURATION)
			pprof->reader->profile->duration_ns = field.value;
		else if (field.number == PROFILE_TIME && field.value)
			profile_set_time_of_day(pprof->reader->profile, 0, field.value);
		else if (field.number == PROFILE_DEFAULT_TYPE)
			pprof->default_type = field.value;
	}
	pprof->damaged |= message.damaged || !pprof->sample_types.count || !pprof->strings.count;
}

static struct span type_name(struct pprof *pprof, size_t index)
{
	return string_field(pprof, pprof->sample_types.items[index], VALUE_TYPE_NAME);
}

static bool refuse_type(struct pprof *pprof, struct span wanted)
{
	struct buffer known = {0};
	for (size_t i = 0; i < pprof->sample_types.count && known.len < 500; i++)
		buffer_printf(&known, "%s%.*s", i ? ", " : "", LINE_EXCERPT(type_name(pprof, i)));
	reader_set_error(pprof->reader, pprof->err, 0, "no sample type is \"%.*s\"; there are: %s",
			 LINE_EXCERPT(wanted), buffer_string(&known));
	buffer_release(&known);
	return false;
}

/* As pprof does: the one asked for, by name or number, else the default, else the last. */
static bool choose_type(struct pprof *pprof)
{
	struct profile *profile = pprof->reader->profile;
	const char *option = pprof->reader->options->sample_type;
	struct span wanted = option ? span_of(option) : string_at(pprof, pprof->default_type);
	size_t count = pprof->sample_types.count;
	uint64_t index = 0;
	if (!option || !span_to_u64(wanted, &index))
		while (index < count &&
		       !(wanted.len && span_equal(type_name(pprof, index), wanted)))
			index++;
	if (option && index >= count)
		return refuse_type(pprof, wanted);
	pprof->value_index = index < count ? index : count - 1;

	struct span name = type_name(pprof, pprof->value_index);
	struct span unit =
		string_field(pprof, pprof->sample_types.items[pprof->value_index], VALUE_TYPE_UNIT);
	if (span_is(name, "samples") || span_is(name, "sample"))
		return true;
	profile->unit = span_is(unit, "nanoseconds") ? UNIT_NANOSECONDS
			: span_is(unit, "bytes")     ? UNIT_BYTES
						     : UNIT_EVENTS;
	bool other_unit = profile->unit == UNIT_EVENTS && unit.len && !span_is(unit, "count");
	profile->event = profile_keep(profile, other_unit ? unit : name);
	return true;
}

/* NAME_NONE if the string is empty. */
static name_id name_field(struct pprof *pprof, struct span bytes, uint64_t number)
{
	uint64_t index = number_field(pprof, bytes, number);
	struct span text = string_at(pprof, index);
	name_id name = intmap_get(&pprof->names, index);
	if (text.len && name == INTMAP_NONE) {
		name = (span_starts(text, "_Z") ? reader_symbol : reader_label)(pprof->reader,
										text);
		intmap_put(&pprof->names, index, name);
	}
	return text.len ? name : NAME_NONE;
}

static void decode_function(struct pprof *pprof, struct entry *entry, const char *module)
{
	name_id name = name_field(pprof, entry->bytes, FUNCTION_NAME);
	if (name == NAME_NONE)
		name = name_field(pprof, entry->bytes, FUNCTION_SYSTEM_NAME);
	struct frame_info info = {module, kept_field(pprof, entry->bytes, FUNCTION_FILE),
				  (uint32_t)number_field(pprof, entry->bytes, FUNCTION_LINE)};
	if (name != NAME_NONE && (info.module || info.file))
		profile_offer_frame(pprof->reader->profile, name, info);
	entry->function = (struct run_frame){name, .file = info.file};
	entry->decoded = true;
}

/* NULL if there is none with that id. */
static struct mapped_binary *find_binary(struct pprof *pprof, uint64_t id)
{
	struct entry *entry = find_entry(&pprof->mappings, id);
	if (entry && !entry->decoded) {
		const char *build_id = kept_field(pprof, entry->bytes, MAPPING_BUILD_ID);
		struct mapped_binary binary = {
			kept_field(pprof, entry->bytes, MAPPING_FILE),
			span_of(build_id),
			number_field(pprof, entry->bytes, MAPPING_START),
			number_field(pprof, entry->bytes, MAPPING_END),
			number_field(pprof, entry->bytes, MAPPING_FILE_OFFSET),
			number_field(pprof, entry->bytes, MAPPING_HAS_FUNCTIONS),
		};
		if (binary.path && build_id)
			profile_set_build_id(pprof->reader->profile, binary.path, build_id);
		entry->mapping = (uint32_t)pprof->mapped.count;
		entry->decoded = true;
		ARRAY_PUSH(&pprof->mapped, binary);
	}
	return entry ? &pprof->mapped.items[entry->mapping] : NULL;
}

/* The writer has already moved return addresses back into their calls. */
static bool name_address(struct pprof *pprof, struct mapped_binary *binary, uint64_t address,
			 struct frame_run *run)
{
	if (binary && binary->path && !binary->has_functions && !binary->opened) {
		if (!pprof->binaries && !(pprof->binaries = binaries_new(&pprof->runs, pprof->err)))
			return false;
		struct module *module =
			binaries_open(pprof->binaries, span_of(binary->path), binary->build_id, 0);
		binary->mapping =
			binaries_map(module, binary->start, binary->end, binary->file_offset);
		/* jemalloc_pprof gives no place, and the file's own addresses. */
		if (!binary->start && !binary->file_offset &&
		    (!binary->end || binary->end == UINT64_MAX))
			binary->mapping.bias = 0;
		binary->opened = true;
	}
	if (binary && binary->mapping.module && address)
		*run = binaries_frames(pprof->binaries, binary->mapping.module,
				       address - binary->mapping.bias);
	else
		*run = frame_runs_single(&pprof->runs,
					 frame_for_module(pprof->reader->profile,
							  span_of(binary ? binary->path : NULL)));
	return true;
}

static bool decode_location(struct pprof *pprof, struct entry *entry)
{
	struct mapped_binary *binary =
		find_binary(pprof, number_field(pprof, entry->bytes, LOCATION_MAPPING));
	struct protobuf message = {entry->bytes};
	size_t count = 0;
	for (struct protobuf_field field;
	     count <= MAX_INLINED_FRAMES && protobuf_next(&message, &field);) {
		if (field.number != LOCATION_LINE)
			continue;
		uint64_t id = number_field(pprof, field.bytes, LINE_FUNCTION);
		struct entry *function = find_entry(&pprof->functions, id);
		pprof->stray_count += id && !function;
		if (function && !function->decoded)
			decode_function(pprof, function, binary ? binary->path : NULL);
		if (!function || function->function.name == NAME_NONE)
			continue;
		uint64_t line = number_field(pprof, field.bytes, LINE_NUMBER);
		struct run_frame frame = function->function;
		frame.line = line <= UINT32_MAX ? (uint32_t)line : 0;
		frame_runs_push(&pprof->runs, frame);
		count++;
	}
	entry->location = frame_runs_close(&pprof->runs);
	entry->decoded = true;
	return count ||
	       name_address(pprof, binary, number_field(pprof, entry->bytes, LOCATION_ADDRESS),
			    &entry->location);
}

/* An id that the profile lacks gets an empty location, which has no name. */
static bool push_location(struct pprof *pprof, uint64_t id, size_t *depth)
{
	struct entry *entry = find_entry(&pprof->locations, id);
	pprof->stray_count += !entry;
	entry = entry ? entry : &pprof->no_location;
	if (!entry->decoded && !decode_location(pprof, entry))
		return false;
	*depth += entry->location.count;
	if (*depth > MAX_STACK_DEPTH)
		return reader_fail(pprof->reader, pprof->err, 0,
				   "a stack is deeper than the limit of %u frames",
				   MAX_STACK_DEPTH);
	ARRAY_PUSH(&pprof->stack, entry->location);
	return true;
}

/* Those that we write, and pprof-rs's. */
static void take_label(struct pprof *pprof, struct span bytes, struct labels *labels)
{
	struct profile *profile = pprof->reader->profile;
	struct span key = string_field(pprof, bytes, LABEL_KEY);
	struct span text = span_take(string_field(pprof, bytes, LABEL_TEXT), LONGEST_PATH);
	uint64_t number = number_field(pprof, bytes, LABEL_NUMBER);
	bool is_number = !text.len || span_to_u64(text, &number);
	if (span_is(key, "thread"))
		labels->thread = profile_keep(profile, text);
	else if (span_is(key, "process"))
		labels->process = profile_keep(profile, text);
	else if (span_is(key, "cgroup"))
		labels->cgroup = profile_keep(profile, text);
	else if (is_number && span_is(key, "pid"))
		labels->pid = (uint32_t)number;
	else if (is_number && span_is(key, "tid"))
		labels->tid = (uint32_t)number;
	else if (is_number && span_is(key, "cpu"))
		labels->cpu = (uint32_t)number + 1;
	else if (is_number && span_is(key, "run") && number <= MAX_RUNS)
		labels->run = (uint32_t)number;
	if (labels->run > profile->run_count)
		profile->run_count = labels->run;
}

static bool add_sample(struct pprof *pprof, struct span bytes)
{
	struct profile *profile = pprof->reader->profile;
	struct protobuf message = {bytes};
	size_t value_count = 0, depth = 0;
	uint64_t weight = 0;
	struct labels labels = {0};
	pprof->stack.count = 0;
	for (struct protobuf_field field; protobuf_next(&message, &field);) {
		if (field.number == SAMPLE_LABEL && profile->keep_breakdown)
			take_label(pprof, field.bytes, &labels);
		if (field.number != SAMPLE_LOCATION && field.number != SAMPLE_VALUE)
			continue;
		struct protobuf run = {field.bytes};
		for (uint64_t number; protobuf_next_varint(&run, &number);) {
			if (field.number == SAMPLE_LOCATION &&
			    !push_location(pprof, number, &depth))
				return false;
			if (field.number == SAMPLE_VALUE && value_count++ == pprof->value_index)
				weight = number;
		}
		pprof->damaged |= run.damaged;
	}
	pprof->damaged |= message.damaged;
	pprof->sample_count++;
	if (value_count != pprof->sample_types.count) {
		pprof->malformed_count++;
		return true;
	}
	pprof->negative_count += weight > INT64_MAX;
	if (!weight || weight > INT64_MAX)
		return true;
	struct stack_place place = {0};
	while (pprof->stack.count)
		if (!frame_runs_enter(&pprof->runs, pprof->stack.items[--pprof->stack.count],
				      &place, pprof->err))
			return false;
	frame_runs_add(&pprof->runs, place,
		       (struct profile_sample){.weight = weight_of(weight),
					       .labels = profile_labels(profile, labels)});
	return true;
}

static bool add_profile(struct pprof *pprof, struct span bytes)
{
	index_profile(pprof, bytes);
	if (!pprof->damaged && !choose_type(pprof))
		return false;
	struct protobuf message = {bytes};
	for (struct protobuf_field field; !pprof->damaged && protobuf_next(&message, &field);)
		if (field.number == PROFILE_SAMPLE && !add_sample(pprof, field.bytes))
			return false;
	/* The tables may follow the samples, and be all that a cut file lacks. */
	pprof->damaged |= pprof->stray_count && !pprof->locations.entries.count;
	if (pprof->stray_count)
		profile_note(pprof->reader->profile,
			     "%" PRIu64
			     " references are to locations or functions that the profile "
			     "lacks, so some frames have no name",
			     pprof->stray_count);
	if (pprof->malformed_count)
		profile_note(pprof->reader->profile,
			     "left out %" PRIu64 " of %" PRIu64
			     " samples, which have the wrong number "
			     "of values",
			     pprof->malformed_count, pprof->sample_count);
	if (pprof->negative_count)
		profile_note(pprof->reader->profile,
			     "left out %" PRIu64 " samples with negative values; to compare two "
			     "profiles, give both to stackdiff",
			     pprof->negative_count);
	return !pprof->damaged || reader_fail(pprof->reader, pprof->err, 0,
					      "not a whole pprof profile; was it cut short, or "
					      "saved as text?");
}

static bool read_pprof(struct reader *reader, struct error *err)
{
	struct buffer bytes = {0};
	struct pprof pprof = {reader, err, .runs.reader = reader};
	/* The samples are sums, in no order. */
	reader->profile->keep_timeline = false;
	bool ok = input_read_all(reader->input, &bytes, err) &&
		  add_profile(&pprof, buffer_span(&bytes));
	release_table(&pprof.mappings);
	release_table(&pprof.locations);
	release_table(&pprof.functions);
	free(pprof.strings.items);
	free(pprof.sample_types.items);
	binaries_finish(pprof.binaries);
	frame_runs_release(&pprof.runs);
	intmap_release(&pprof.names);
	free(pprof.mapped.items);
	free(pprof.stack.items);
	buffer_release(&bytes);
	return ok;
}

/* There is no magic number. But the first fields have the types of profile.proto, and their
 * messages start with small field numbers, which are control characters in text. */
static enum format_match detect(struct span head)
{
	enum {
		FIELDS_TO_CHECK = 4
	};
	struct protobuf message = {head};
	struct protobuf_field field;
	bool binary = false;
	for (int i = 0; i < FIELDS_TO_CHECK; i++) {
		if (!protobuf_next(&message, &field))
			return binary && i > 1 ? MATCH_WEAK : MATCH_NO;
		bool nested = field.number <= PROFILE_STRING || field.number == PROFILE_PERIOD_TYPE;
		if (!field.number || field.number > PROFILE_LAST_FIELD ||
		    (nested && field.type != PROTOBUF_BYTES))
			return MATCH_NO;
		if (nested && field.number != PROFILE_STRING && field.bytes.len) {
			struct protobuf inner = {field.bytes};
			for (struct protobuf_field part; protobuf_next(&inner, &part);)
				binary |= part.number == 1 && part.type == PROTOBUF_VARINT;
			if (inner.damaged)
				return MATCH_NO;
		}
		binary |= field.number == PROFILE_STRING && !field.bytes.len;
	}
	return binary ? MATCH_SURE : MATCH_NO;
}

static const struct option_spec options[] = {
	{"sample-index", 0, OPTION_TEXT, offsetof(struct collapse_options, sample_type), "TYPE",
	 "which values of a pprof profile to take, by name or number, such as alloc_space"},
	{0},
};

const struct format format_pprof = {
	.name = "pprof",
	.summary = "a pprof profile, as Go writes it",
	.example = "go test -cpuprofile cpu.pprof && stackcollapse-pprof cpu.pprof",
	.options = options,
	.may_be_binary = true,
	.reads_binaries = true,
	.detect = detect,
	.read = read_pprof,
	.empty_hint = "If the profile has several types of sample, --sample-index takes another.",
};
