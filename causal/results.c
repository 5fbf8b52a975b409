#include "causal/results.h"

#include "core/base/bounds.h"
#include "core/io/lines.h"

#include <math.h>

#define NO_EXPERIMENT SIZE_MAX
/* coz's durations wrap around when the delays exceed the time that passed. */
#define LONGEST_DURATION_NS 1e18

struct reader {
	struct results *results;
	bool in_run;
	size_t experiment; /* that points belong to */
};

struct results *results_new(void)
{
	struct results *results = mem_zalloc(1, sizeof *results);
	results->names = names_new();
	return results;
}

void results_free(struct results *results)
{
	if (!results)
		return;
	names_free(results->names);
	free(results->runs.items);
	free(results->experiments.items);
	free(results->measurements.items);
	free(results->tallies.items);
	free(results->notes.items);
	free(results);
}

static bool find_field(struct span fields, const char *key, struct span *value)
{
	while (fields.len) {
		*value = span_cut(&fields, '\t');
		if (span_eat(value, key) && span_eat(value, "="))
			return true;
	}
	return false;
}

/* Leaves `*number` alone unless the field is digits, perhaps with a fraction. */
static bool read_number(struct span fields, const char *key, double *number)
{
	struct span text;
	uint64_t whole;
	if (!find_field(fields, key, &text) || !span_to_u64(span_cut(&text, '.'), &whole) ||
	    (text.len && !span_is_digits(text)))
		return false;
	double fraction = 0;
	while (text.len)
		fraction = (fraction + (text.ptr[--text.len] - '0')) / 10;
	*number = (double)whole + fraction;
	return true;
}

static name_id read_name(struct reader *reader, struct span fields, const char *key)
{
	struct span text;
	if (!find_field(fields, key, &text) || text.len > MAX_NAME_BYTES)
		return NAME_NONE;
	return names_intern(reader->results->names, text);
}

static bool read_flag(struct span fields, const char *key)
{
	double value = 0;
	return read_number(fields, key, &value) && value != 0;
}

static bool read_startup(struct reader *reader, struct span fields)
{
	struct run run = {
		.command = read_name(reader, fields, "command"),
		.build = read_name(reader, fields, "build"),
		.end_to_end = read_flag(fields, "end-to-end"),
	};
	ARRAY_PUSH(&reader->results->runs, run);
	reader->in_run = true;
	reader->experiment = NO_EXPERIMENT;
	return true;
}

static size_t current_run(struct reader *reader)
{
	if (!reader->in_run)
		read_startup(reader, SPAN(""));
	return reader->results->runs.count - 1;
}

static bool read_experiment(struct reader *reader, struct span fields)
{
	struct experiment experiment = {
		.run = current_run(reader),
		.selected = read_name(reader, fields, "selected"),
		.where = read_name(reader, fields, "where"),
	};
	double speedup, samples = 0;
	reader->experiment = NO_EXPERIMENT;
	if (experiment.selected == NAME_NONE || !read_number(fields, "speedup", &speedup) ||
	    speedup > 1 || !read_number(fields, "duration", &experiment.duration_ns) ||
	    experiment.duration_ns > LONGEST_DURATION_NS)
		return false;
	experiment.percent = (unsigned)lround(speedup * 100);
	read_number(fields, "selected-samples", &samples);
	experiment.selected_ns = samples * RESULTS_SAMPLE_NS;
	read_number(fields, "selected-time", &experiment.selected_ns);
	experiment.elapsed_ns = experiment.duration_ns + experiment.selected_ns * speedup;
	read_number(fields, "elapsed", &experiment.elapsed_ns);
	read_number(fields, "warm-up", &experiment.warm_up_ns);
	read_number(fields, "queued", &experiment.queued_ns);
	reader->experiment = reader->results->experiments.count;
	ARRAY_PUSH(&reader->results->experiments, experiment);
	return true;
}

static bool read_point(struct reader *reader, struct span fields, bool is_latency)
{
	struct measurement measurement = {
		.experiment = reader->experiment,
		.point = read_name(reader, fields, "name"),
		.is_latency = is_latency,
		.aligned = read_flag(fields, "aligned"),
	};
	if (reader->experiment == NO_EXPERIMENT || measurement.point == NAME_NONE ||
	    !read_number(fields, is_latency ? "arrivals" : "delta", &measurement.visits))
		return false;
	if (is_latency && !read_number(fields, "in-flight", &measurement.in_flight) &&
	    !read_number(fields, "difference", &measurement.in_flight))
		return false;
	ARRAY_PUSH(&reader->results->measurements, measurement);
	return true;
}

static bool read_throughput(struct reader *reader, struct span fields)
{
	return read_point(reader, fields, false);
}

static bool read_latency(struct reader *reader, struct span fields)
{
	return read_point(reader, fields, true);
}

/* coz repeats this record and the running totals after it; only the last set is right. */
static bool read_runtime(struct reader *reader, struct span fields)
{
	struct results *results = reader->results;
	size_t index = current_run(reader);
	struct run *run = &results->runs.items[index];
	if (!read_number(fields, "time", &run->elapsed_ns))
		return false;
	read_number(fields, "cpu", &run->cpu_ns);
	while (results->tallies.count &&
	       results->tallies.items[results->tallies.count - 1].run == index)
		results->tallies.count--;
	return true;
}

static bool read_samples(struct reader *reader, struct span fields)
{
	struct tally tally = {current_run(reader), read_name(reader, fields, "location")};
	if (tally.location == NAME_NONE || !read_number(fields, "count", &tally.cpu_ns))
		return false;
	tally.cpu_ns *= RESULTS_SAMPLE_NS;
	ARRAY_PUSH(&reader->results->tallies, tally);
	return true;
}

static bool read_shutdown(struct reader *reader, struct span fields)
{
	struct run_note note = {current_run(reader), read_name(reader, fields, "note"),
				read_flag(fields, "passing")};
	if (note.text != NAME_NONE)
		ARRAY_PUSH(&reader->results->notes, note);
	return true;
}

static const struct record_type {
	const char *name;
	bool (*read)(struct reader *reader, struct span fields);
} record_types[] = {
	{"startup", read_startup},
	{"experiment", read_experiment},
	{"throughput-point", read_throughput},
	{"progress-point", read_throughput},
	{"latency-point", read_latency},
	{"runtime", read_runtime},
	{"samples", read_samples},
	{"shutdown", read_shutdown},
};

static const struct record_type *find_type(struct span name)
{
	for (size_t i = 0; i < COUNT_OF(record_types); i++)
		if (span_is(name, record_types[i].name))
			return &record_types[i];
	return NULL;
}

static bool read_line(struct reader *reader, struct span line, const char *file, struct error *err)
{
	struct span fields = line;
	const struct record_type *type = find_type(span_cut(&fields, '\t'));
	if (!type && !reader->in_run && span_starts(line, "{"))
		return error_set(err, "%s: this is JSON; only the text form, profile.coz, is read",
				 file);
	if (!type && !reader->in_run)
		return error_set(err, "%s: not a causal profile: it begins with \"%.*s\"", file,
				 SPAN_ARG(span_take(line, 40)));
	double version = 0;
	if (type && type->read == read_startup && read_number(fields, "flamekit", &version) &&
	    version > RESULTS_VERSION)
		return error_set(err,
				 "%s: the profile has version %.0f, which needs a newer flamekit",
				 file, version);
	if (!type || !type->read(reader, fields))
		reader->results->skipped_lines++;
	return true;
}

bool results_read(struct results *results, struct input *input, struct error *err)
{
	struct reader reader = {results, false, NO_EXPERIMENT};
	struct lines lines = {.input = input};
	bool ok = true;
	for (struct span line; ok && lines_next(&lines, &line);) {
		line = span_trim(line);
		ok = !line.len || read_line(&reader, line, input_name(input), err);
	}
	return lines_finish(&lines, err) && ok;
}
