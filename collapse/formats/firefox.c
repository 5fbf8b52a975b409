/* The JSON of the Firefox Profiler and of samply. Native frames are often bare addresses, which
 * the profiler's page would ask a server about; we name them from the binaries. */
#include "collapse/formats/firefox_tables.h"
#include "collapse/formats/format.h"
#include "collapse/text/json_input.h"

#include <inttypes.h>

struct firefox {
	struct reader *reader;
	struct error *err;
	struct frame_runs runs;
	struct binaries *binaries;
	double first_start_ms; /* since 1970 */
	bool has_unit;
	uint64_t damage, negative_count, other_threads;
};

/* samply tells the programs that one process ran apart as "12" and "12.1". */
static uint32_t id_of(struct json value)
{
	struct span text = json_text(value);
	uint64_t id = 0;
	if (!span_to_u64(span_cut(&text, '.'), &id))
		id = (uint64_t)json_int(value, 0);
	return (uint32_t)id;
}

static uint64_t to_ns(double ms)
{
	return ms > 0 ? weight_from_double(ms * 1e6 + 0.5).whole : 0;
}

/* False if the profile already has another. */
static bool adopt_unit(struct firefox *firefox, struct span type)
{
	struct profile *profile = firefox->reader->profile;
	enum weight_unit unit = span_is(type, "tracing-ms") ? UNIT_NANOSECONDS
				: span_is(type, "bytes")    ? UNIT_BYTES
							    : UNIT_SAMPLES;
	if (!firefox->has_unit)
		profile->unit = unit;
	firefox->has_unit = true;
	return unit == profile->unit;
}

static bool read_thread(struct firefox *firefox, struct firefox_tables *tables, struct json thread,
			double start_ms)
{
	struct profile *profile = firefox->reader->profile;
	struct json samples = json_member(thread, "samples");
	struct firefox_column stacks = firefox_column(samples, "stack");
	struct firefox_column times = firefox_column(samples, "time");
	struct firefox_column deltas = firefox_column(samples, "timeDeltas");
	struct firefox_column weights = firefox_column(samples, "weight");
	struct json stack, time, weight;
	if (!firefox_column_next(&stacks, &stack))
		return true;
	if (!adopt_unit(firefox, json_text(json_member(samples, "weightType")))) {
		firefox->other_threads++;
		return true;
	}
	struct span name = json_text(json_member(thread, "name"));
	struct labels labels = {.pid = id_of(json_member(thread, "pid")),
				.tid = id_of(json_member(thread, "tid")),
				.thread = name.ptr,
				.process = json_text(json_member(thread, "processName")).ptr};
	struct profile_sample sample = {.labels = profile_labels(profile, labels)};
	firefox_tables_use(
		tables, thread,
		profile_child(profile, PROFILE_ROOT, reader_thread(firefox->reader, name)));
	double time_ms = 0;
	do {
		if (firefox_column_next(&times, &time))
			time_ms = json_double(time);
		else if (firefox_column_next(&deltas, &time))
			time_ms += json_double(time);
		firefox_column_next(&weights, &weight);
		double amount = json_digits(weight).len ? json_double(weight) : 1;
		firefox->negative_count += amount < 0;
		if (amount <= 0)
			continue;
		/* Never 0, which stands for no clock. */
		sample.time_ns = time.token ? to_ns(start_ms + time_ms) + 1 : 0;
		sample.weight = profile->unit == UNIT_NANOSECONDS ? weight_of(to_ns(amount))
								  : weight_from_double(amount);
		sample.count = profile->unit == UNIT_SAMPLES ? (uint32_t)sample.weight.whole : 1;
		struct stack_place place;
		if (!firefox_tables_find(tables, json_int(stack, -1), &place, firefox->err))
			return false;
		frame_runs_add(&firefox->runs, place, sample);
	} while (firefox_column_next(&stacks, &stack));
	return true;
}

static double start_of(struct json process)
{
	double start_ms = json_double(json_member(json_member(process, "meta"), "startTime"));
	return start_ms > 0 ? start_ms : 0;
}

static bool read_process(struct firefox *firefox, struct json process)
{
	struct firefox_tables *tables =
		firefox_tables_new(process, &firefox->runs, firefox->binaries);
	double start_ms = start_of(process) - firefox->first_start_ms;
	bool ok = true;
	struct json_items threads = json_items(json_member(process, "threads"));
	for (struct json thread; ok && json_next(&threads, &thread);)
		ok = read_thread(firefox, tables, thread, start_ms > 0 ? start_ms : 0);
	firefox->damage += firefox_tables_damage(tables);
	firefox_tables_free(tables);
	return ok;
}

static void add_notes(const struct firefox *firefox)
{
	struct profile *profile = firefox->reader->profile;
	if (firefox->damage)
		profile_note(profile,
			     "%" PRIu64 " references in the profile's tables lead nowhere, so some "
			     "stacks are cut or hold " FRAME_UNKNOWN,
			     firefox->damage);
	if (firefox->negative_count)
		profile_note(profile,
			     "left out %" PRIu64 " samples with negative weights; to compare two "
			     "profiles, give both to stackdiff",
			     firefox->negative_count);
	if (firefox->other_threads)
		profile_note(profile,
			     "left out %" PRIu64 " threads whose weights have another unit",
			     firefox->other_threads);
}

/* In the Gecko format each process holds those that it started. */
static bool read_processes(struct firefox *firefox, struct json root)
{
	firefox->first_start_ms = start_of(root);
	if (firefox->first_start_ms > 0)
		profile_set_time_of_day(firefox->reader->profile, 1,
					to_ns(firefox->first_start_ms));
	ARRAY(struct json) processes = {0};
	ARRAY_PUSH(&processes, root);
	bool ok = true;
	for (size_t i = 0; ok && i < processes.count; i++) {
		ok = read_process(firefox, processes.items[i]);
		struct json_items children =
			json_items(json_member(processes.items[i], "processes"));
		for (struct json child; json_next(&children, &child);)
			if (json_member(child, "threads").token)
				ARRAY_PUSH(&processes, child);
	}
	free(processes.items);
	add_notes(firefox);
	return ok;
}

static bool read_firefox(struct reader *reader, struct error *err)
{
	struct firefox firefox = {reader, err, {reader}};
	struct json_document document = {0};
	struct json root;
	bool ok = json_input_read(reader, &document, &root, err) &&
		  (firefox.binaries = binaries_new(&firefox.runs, err)) &&
		  read_processes(&firefox, root);
	binaries_finish(firefox.binaries);
	frame_runs_release(&firefox.runs);
	json_document_release(&document);
	return ok;
}

static enum format_match detect(struct span head)
{
	return json_input_has_key(head, "preprocessedProfileVersion") ||
			       json_input_has_key(head, "stackTable") ||
			       (json_input_has_key(head, "libs") &&
				json_input_has_key(head, "breakpadId"))
		       ? MATCH_SURE
		       : MATCH_NO;
}

const struct format format_firefox = {
	.name = "firefox",
	.summary = "the JSON of samply or the Firefox Profiler",
	.example = "samply record --save-only ./app; stackcollapse-firefox profile.json.gz",
	.reads_binaries = true,
	.is_json = true,
	.detect = detect,
	.read = read_firefox,
	.empty_hint = "Only samples count; markers and allocations do not.",
};
