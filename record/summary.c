/* What the programs say about a recording. Nothing else in this folder prints. */
#include "core/base/diag.h"
#include "record/model/quality.h"
#include "record/record.h"

void record_print_news(enum record_news kind, const char *text)
{
	static void (*const printers[])(const char *format, ...) = {
		[NEWS_STATUS] = diag_status, [NEWS_DETAIL] = diag_detail, [NEWS_INFO] = diag_info,
		[NEWS_WARNING] = diag_warn,  [NEWS_ERROR] = diag_error,
	};
	if (*text)
		printers[kind]("%s", text);
	else
		diag_status_clear();
}

static void print_note(void *context, const char *note)
{
	(void)context;
	diag_info("note: %s", note);
}

static void add_amount(struct buffer *line, const struct recording *recording, double blocked)
{
	struct span event = span_of(recording->event);
	weight_describe(line, (double)recording->total_weight, recording->unit, recording->event);
	if (recording->unit == UNIT_EVENTS && recording->frequency) {
		buffer_add_string(line, ", about ");
		weight_describe(line, 1e9 * (double)recording->sample_count / recording->frequency,
				UNIT_NANOSECONDS, NULL);
		buffer_add_string(line, " of CPU time");
	} else if (span_is(event, "off-cpu")) {
		buffer_add_string(line, " blocked");
	} else if (span_starts(event, "heap")) {
		buffer_add_string(line, span_is(event, "heap-total")  ? " allocated"
					: span_is(event, "heap-peak") ? " at the peak"
								      : " live");
	} else if (span_is(event, "async")) {
		buffer_add_string(line, " of task time");
	} else if (span_is(event, "wall")) {
		buffer_printf(line, " of thread time (%.0f%% blocked)", blocked);
	} else if (recording->unit == UNIT_NANOSECONDS) {
		buffer_add_string(line, " of CPU time");
	}
}

void record_print_summary(struct recording *recording)
{
	if (diag_level() == DIAG_QUIET || !recording->sample_count)
		return;
	recording_finish(recording);
	struct quality shares = quality_shares(recording);
	struct buffer line = {0};
	weight_describe(&line, (double)recording->sample_count, UNIT_SAMPLES, NULL);
	if (recording->duration_ns) {
		buffer_add_string(&line, " in ");
		weight_describe(&line, (double)recording->duration_ns, UNIT_NANOSECONDS, NULL);
	}
	if (recording->live && recording->total_weight &&
	    span_is(span_of(recording->event), "cpu-clock"))
		buffer_printf(&line, " at %.0f Hz",
			      1e9 * (double)recording->sample_count /
				      (double)recording->total_weight);
	if (recording->unit != UNIT_SAMPLES) {
		buffer_add_string(&line, ": ");
		add_amount(&line, recording, shares.blocked);
	}
	diag_info("%s; %.1f%% lost, %.1f%% truncated, %.1f%% unnamed", buffer_string(&line),
		  shares.lost, shares.truncated, shares.unnamed);
	buffer_release(&line);
	quality_notes(recording, print_note, NULL);
}
