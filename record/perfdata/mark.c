#include "record/perfdata/mark.h"

#include "record/model/quality.h"
#include "record/perfdata/format.h"

#include <inttypes.h>

#define MAX_NOTES 1000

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

static void add_note(void *out, const char *note)
{
	add_string(out, "note", note);
}

void perf_data_mark_write(struct buffer *out, const struct recording *recording)
{
	struct buffer strings = {0};
	add_string(&strings, "unit", unit_words[recording->unit]);
	add_string(&strings, "event", recording->event);
	add_string(&strings, "command", recording->command);
	buffer_printf(&strings, "duration_ns=%" PRIu64 "%c", recording->duration_ns, '\0');
	quality_notes_to_save(recording, add_note, &strings);
	while (strings.len % sizeof(uint64_t))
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

void perf_data_mark_apply(struct span strings, struct recording *recording)
{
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
		else if (span_is(key, "note") && recording->notes.count < MAX_NOTES)
			recording_note(recording, "%.*s", SPAN_ARG(value));
	}
}
