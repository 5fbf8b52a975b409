#include "record/perfdata/mark.h"

#include "record/model/quality.h"
#include "record/perfdata/perf_data.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_NOTES 1000
#define PEEKED_BYTES 8192

static const char *const unit_words[] = {
	[UNIT_SAMPLES] = "samples",
	[UNIT_NANOSECONDS] = "nanoseconds",
	[UNIT_BYTES] = "bytes",
	[UNIT_EVENTS] = "events",
};

static void add_string(struct buffer *out, const char *key, const char *value)
{
	if (value)
		buffer_printf(out, "%s=%s%c", key, value, '\0');
}

static void add_number(struct buffer *out, const char *key, uint64_t value)
{
	buffer_printf(out, "%s=%" PRIu64 "%c", key, value, '\0');
}

static void add_note(void *out, const char *note)
{
	add_string(out, "note", note);
}

void perf_data_mark_write(struct buffer *out, const struct recording *recording,
			  struct perf_data_section names, size_t room)
{
	struct buffer strings = {0};
	add_string(&strings, "unit", unit_words[recording->unit]);
	add_string(&strings, "event", recording->event);
	add_string(&strings, "command", recording->command);
	add_number(&strings, "processors", recording->processor_count);
	add_number(&strings, "start_ns", recording->start_ns);
	add_number(&strings, "clock_ns", recording->clock.clock_ns);
	add_number(&strings, "unix_ns", recording->clock.unix_ns);
	if (recording->is_period) {
		for (size_t i = 0; i < recording->notes.count; i++)
			add_note(&strings, recording->notes.items[i]);
		add_note(&strings, "The recorder had not finished this file: if it was killed, the "
				   "last second or two are missing.");
	} else {
		add_number(&strings, "duration_ns", recording->duration_ns);
		for (size_t i = 0; i < recording->run_starts.count; i++)
			add_number(&strings, "run_start_ns", recording->run_starts.items[i]);
		add_number(&strings, "names_offset", names.offset);
		add_number(&strings, "names_size", names.size);
		quality_notes_to_save(recording, add_note, &strings);
	}
	while (strings.len % sizeof(uint64_t) || sizeof(struct perf_data_mark) + strings.len < room)
		buffer_add_char(&strings, '\0');

	struct perf_data_mark mark = {.version = PERF_DATA_MARK_VERSION, .size = strings.len};
	memcpy(mark.magic, PERF_DATA_MARK_MAGIC, sizeof mark.magic);
	buffer_add_bytes(out, &mark, sizeof mark);
	buffer_add(out, buffer_span(&strings));
	buffer_release(&strings);
}

static void apply_unit(struct span word, struct recording *recording)
{
	for (size_t unit = 0; unit < COUNT_OF(unit_words); unit++)
		if (span_is(word, unit_words[unit]))
			recording->unit = (enum weight_unit)unit;
}

static void apply_run_start(struct span number, struct recording *recording)
{
	uint64_t start_ns;
	if (span_to_u64(number, &start_ns) && recording->run_starts.count < MAX_RUNS)
		ARRAY_PUSH(&recording->run_starts, start_ns);
}

void perf_data_mark_apply(struct span strings, struct recording *recording)
{
	recording->processor_count = (unsigned)perf_data_mark_number(strings, "processors");
	while (strings.len) {
		struct span value = span_cut(&strings, '\0');
		struct span key = span_cut(&value, '=');
		if (span_is(key, "unit"))
			apply_unit(value, recording);
		else if (span_is(key, "event"))
			recording->event = recording_keep(recording, value);
		else if (span_is(key, "command"))
			recording->command = recording_keep(recording, value);
		else if (span_is(key, "duration_ns"))
			span_to_u64(value, &recording->duration_ns);
		else if (span_is(key, "start_ns"))
			span_to_u64(value, &recording->start_ns);
		else if (span_is(key, "run_start_ns"))
			apply_run_start(value, recording);
		else if (span_is(key, "clock_ns"))
			span_to_u64(value, &recording->clock.clock_ns);
		else if (span_is(key, "unix_ns"))
			span_to_u64(value, &recording->clock.unix_ns);
		else if (span_is(key, "note") && recording->notes.count < MAX_NOTES)
			recording_note(recording, "%.*s", SPAN_ARG(value));
	}
}

uint64_t perf_data_mark_number(struct span strings, const char *key)
{
	uint64_t number;
	while (strings.len) {
		struct span value = span_cut(&strings, '\0');
		if (span_is(span_cut(&value, '='), key) && span_to_u64(value, &number))
			return number;
	}
	return 0;
}

bool perf_data_peek_times(const char *path, uint64_t *start_unix_ns, uint64_t *end_unix_ns)
{
	struct {
		struct perf_data_header header;
		struct perf_data_mark mark;
		char strings[PEEKED_BYTES];
	} head = {0};
	struct stat status;
	/* To look into a FIFO would take from it. */
	int fd = stat(path, &status) == 0 && S_ISREG(status.st_mode)
			 ? open(path, O_RDONLY | O_CLOEXEC)
			 : -1;
	if (fd < 0)
		return false;
	bool is_ours = read(fd, &head, sizeof head) > 0 &&
		       memcmp(head.mark.magic, PERF_DATA_MARK_MAGIC, sizeof head.mark.magic) == 0;
	close(fd);
	struct span strings =
		span_take((struct span){head.strings, sizeof head.strings}, head.mark.size);
	uint64_t unix_ns = perf_data_mark_number(strings, "unix_ns");
	*start_unix_ns = unix_ns - perf_data_mark_number(strings, "clock_ns") +
			 perf_data_mark_number(strings, "start_ns");
	*end_unix_ns = *start_unix_ns + perf_data_mark_number(strings, "duration_ns");
	return is_ours && unix_ns && *end_unix_ns > *start_unix_ns && *end_unix_ns < INT64_MAX;
}
