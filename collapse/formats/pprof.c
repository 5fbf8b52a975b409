/* pprof's profile.proto, as Go, pprof-rs, Pyroscope and others write it. The messages may come in
 * any order, so they are indexed first, and each is decoded when a sample needs it. */
#include "collapse/export/pprof_fields.h"
#include "collapse/formats/line_format.h"
#include "collapse/text/protobuf.h"
#include "core/base/bounds.h"
#include "core/base/intmap.h"

#include <inttypes.h>

struct entry {
	struct span bytes;
	bool decoded;
	name_id name;		       /* of a function */
	const char *file;	       /* of a function; or NULL */
	size_t first_name, name_count; /* a location's run of `names`, innermost first */
};

struct frame {
	name_id name;
	uint32_t line;
	const char *file;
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
	uint64_t default_type;
	size_t value_index;
	ARRAY(struct frame) names;
	ARRAY(struct frame) stack;
	uint64_t negative_count;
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

static void add_entry(struct pprof *pprof, struct table *table, struct span bytes)
{
	intmap_put(&table->by_id, number_field(pprof, bytes, ENTRY_ID),
		   (uint32_t)table->entries.count);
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

/* NAME_NONE if the function has no name. */
static name_id name_function(struct pprof *pprof, struct entry *function, struct span module)
{
	struct profile *profile = pprof->reader->profile;
	struct span text = string_field(pprof, function->bytes, FUNCTION_NAME);
	if (!text.len)
		text = string_field(pprof, function->bytes, FUNCTION_SYSTEM_NAME);
	if (!text.len)
		return NAME_NONE;
	name_id name =
		(span_starts(text, "_Z") ? reader_symbol : reader_label)(pprof->reader, text);
	struct span file = string_field(pprof, function->bytes, FUNCTION_FILE);
	struct frame_info info = {
		.module = module.len ? profile_keep(profile, module) : NULL,
		.file = file.len ? profile_keep(profile, file) : NULL,
		.line = (uint32_t)number_field(pprof, function->bytes, FUNCTION_LINE),
	};
	function->file = info.file;
	if (info.module || info.file)
		profile_offer_frame(profile, name, info);
	return name;
}

static void decode_location(struct pprof *pprof, struct entry *location)
{
	const struct entry *mapping = find_entry(
		&pprof->mappings, number_field(pprof, location->bytes, LOCATION_MAPPING));
	struct span module = mapping ? string_field(pprof, mapping->bytes, MAPPING_FILE) : SPAN("");
	struct profile *profile = pprof->reader->profile;
	struct span build_id =
		mapping ? string_field(pprof, mapping->bytes, MAPPING_BUILD_ID) : SPAN("");
	if (module.len && build_id.len)
		profile_set_build_id(profile, profile_keep(profile, module),
				     profile_keep(profile, build_id));
	location->first_name = pprof->names.count;
	struct protobuf message = {location->bytes};
	for (struct protobuf_field field; protobuf_next(&message, &field);) {
		if (field.number != LOCATION_LINE)
			continue;
		uint64_t id = number_field(pprof, field.bytes, LINE_FUNCTION);
		struct entry *function = find_entry(&pprof->functions, id);
		pprof->damaged |= id && !function;
		if (function && !function->decoded) {
			function->name = name_function(pprof, function, module);
			function->decoded = true;
		}
		uint64_t line = number_field(pprof, field.bytes, LINE_NUMBER);
		if (function && function->name != NAME_NONE)
			ARRAY_PUSH(&pprof->names,
				   (struct frame){function->name, line <= UINT32_MAX ? line : 0,
						  function->file});
	}
	if (pprof->names.count == location->first_name)
		ARRAY_PUSH(&pprof->names, (struct frame){frame_for_module(profile, module)});
	location->name_count = pprof->names.count - location->first_name;
	location->decoded = true;
}

static bool push_location(struct pprof *pprof, uint64_t id)
{
	struct entry *location = find_entry(&pprof->locations, id);
	if (!location)
		return reader_fail(pprof->reader, pprof->err, 0,
				   "a sample is at location %" PRIu64 ", which the profile lacks",
				   id);
	if (!location->decoded)
		decode_location(pprof, location);
	if (location->name_count > MAX_INLINED_FRAMES)
		return reader_fail(pprof->reader, pprof->err, 0,
				   "a location has more than the limit of %u inlined frames",
				   MAX_INLINED_FRAMES);
	if (pprof->stack.count + location->name_count > MAX_STACK_DEPTH)
		return reader_fail(pprof->reader, pprof->err, 0,
				   "a stack is deeper than the limit of %u frames",
				   MAX_STACK_DEPTH);
	for (size_t i = 0; i < location->name_count; i++)
		ARRAY_PUSH(&pprof->stack, pprof->names.items[location->first_name + i]);
	return true;
}

/* Those that we write, and pprof-rs's. */
static void take_label(struct pprof *pprof, struct span bytes, struct labels *labels)
{
	struct profile *profile = pprof->reader->profile;
	struct span key = string_field(pprof, bytes, LABEL_KEY);
	struct span text = string_field(pprof, bytes, LABEL_TEXT);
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
	size_t value_count = 0;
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
			if (field.number == SAMPLE_LOCATION && !push_location(pprof, number))
				return false;
			if (field.number == SAMPLE_VALUE && value_count++ == pprof->value_index)
				weight = number;
		}
		pprof->damaged |= run.damaged;
	}
	pprof->damaged |= message.damaged || value_count != pprof->sample_types.count;
	pprof->negative_count += weight > INT64_MAX;
	if (!weight || weight > INT64_MAX)
		return true;
	if (!pprof->stack.count)
		ARRAY_PUSH(&pprof->stack,
			   (struct frame){profile_name(profile, SPAN(FRAME_UNKNOWN))});
	struct profile_sample sample = {.weight = weight_of(weight),
					.labels = profile_labels(profile, labels)};
	while (pprof->stack.count) {
		struct frame frame = pprof->stack.items[--pprof->stack.count];
		sample.node = profile_child(profile, sample.node, frame.name);
		sample.site =
			profile_site(profile, sample.site, sample.node, frame.file, frame.line);
	}
	profile_add_sample(profile, sample);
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
	struct pprof pprof = {reader, err};
	/* The samples are sums, in no order. */
	reader->profile->keep_timeline = false;
	bool ok = input_read_all(reader->input, &bytes, err) &&
		  add_profile(&pprof, buffer_span(&bytes));
	release_table(&pprof.mappings);
	release_table(&pprof.locations);
	release_table(&pprof.functions);
	free(pprof.strings.items);
	free(pprof.sample_types.items);
	free(pprof.names.items);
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
	.detect = detect,
	.read = read_pprof,
	.empty_hint = "If the profile has several types of sample, --sample-index takes another.",
};
