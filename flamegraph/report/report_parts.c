#include "flamegraph/report/report_parts.h"

#include "collapse/analysis/counts.h"
#include "collapse/analysis/origin.h"
#include "collapse/compare/findings.h"
#include "core/base/text.h"

#include <inttypes.h>
#include <stdio.h>

/* On a narrower page, the room goes to names. */
#define WIDTH_FOR_AMOUNTS 72
#define SCALED_COLUMNS 8 /* "1023 KiB" */

static const char *const unit_words[] = {
	[UNIT_SAMPLES] = "samples",
	[UNIT_NANOSECONDS] = "nanoseconds",
	[UNIT_BYTES] = "bytes",
	[UNIT_EVENTS] = "events",
};

static const char *unit_word(const struct profile *profile)
{
	return counts_noun(profile) ? counts_noun(profile) : unit_words[profile->unit];
}

static bool is_scaled(const struct profile *profile)
{
	return profile->unit == UNIT_NANOSECONDS || profile->unit == UNIT_BYTES;
}

void report_add_amount(struct buffer *out, const struct profile *profile, struct weight weight)
{
	if (is_scaled(profile)) {
		weight_describe(out, weight_to_double(weight), profile->unit, NULL);
		return;
	}
	weight_format_grouped(out, weight.whole);
	if (weight.fraction)
		buffer_printf(out, ".%02" PRIu64, weight.fraction / (WEIGHT_ONE / 100));
}

static void add_total(struct buffer *out, const struct profile *profile, struct weight total)
{
	report_add_amount(out, profile, total);
	if (profile->unit == UNIT_EVENTS && profile->event)
		buffer_printf(out, " %s", profile->event);
	else if (!is_scaled(profile))
		buffer_printf(out, " %s", unit_word(profile));
	if (profile->unit == UNIT_SAMPLES && weight_compare(total, weight_of(1)) == 0)
		out->len -= strlen("s");
}

static void start_text(struct report *report)
{
	const struct profile *profile = report->profile;
	if (profile->command) {
		page_put(&report->page, INK_TITLE, span_of(profile->command));
		page_end_line(&report->page);
	}
	struct buffer text = {0};
	add_total(&text, profile, profile->total);
	if (profile->event && profile->unit != UNIT_EVENTS)
		buffer_printf(&text, " of %s", profile->event);
	if (profile->sample_count && profile->unit != UNIT_SAMPLES) {
		buffer_add_string(&text, " in ");
		weight_describe(&text, (double)profile->sample_count, UNIT_SAMPLES, NULL);
	}
	if (profile->duration_ns) {
		buffer_add_string(&text, " over ");
		weight_describe(&text, (double)profile->duration_ns, UNIT_NANOSECONDS, NULL);
	}
	if (profile->run_count > 1)
		buffer_printf(&text, " and %" PRIu32 " runs", profile->run_count);
	if (profile->differential) {
		text.len = 0;
		findings_add_totals(&text, profile, NULL, 1);
		page_put_paragraph(&report->page, INK_PLAIN, buffer_span(&text));
		text.len = 0;
		findings_add_method(&text, profile);
	}
	page_put_paragraph(&report->page, INK_PLAIN, buffer_span(&text));
	buffer_release(&text);
}

static void start_json(struct report *report)
{
	const struct profile *profile = report->profile;
	report_json_open(report, NULL, '{');
	report_json_string(report, "format", "flamekit-report");
	report_json_count(report, "version", REPORT_JSON_VERSION);
	report_json_string(report, "command", profile->command);
	report_json_string(report, "event", profile->event);
	report_json_string(report, "unit", unit_word(profile));
	report_json_weight(report, "total", profile->total);
	if (profile->differential)
		report_json_weight(report, "total_before", profile->total_before);
	report_json_count(report, "samples", profile->sample_count);
	report_json_count(report, "runs", profile->run_count);
	report_json_count(report, "duration_ns", profile->duration_ns);
	report_json_open(report, "notes", '[');
	for (size_t i = 0; i < profile->notes.count; i++)
		report_json_string(report, NULL, profile->notes.items[i]);
	report_json_close(report, ']');
}

void report_start(struct report *report)
{
	if (report->json)
		start_json(report);
	else
		start_text(report);
}

void report_finish(struct report *report)
{
	if (report->json)
		buffer_add_string(&report->page.text, "}\n");
}

double report_share(struct weight part, struct weight whole)
{
	return weight_is_zero(whole) ? 0 : 100 * weight_to_double(part) / weight_to_double(whole);
}

void report_put_share(struct page *page, enum ink ink, struct weight part, struct weight whole)
{
	char text[32] = "<0.1%";
	double share = report_share(part, whole);
	if (share >= 0.05 || weight_is_zero(part))
		snprintf(text, sizeof text, "%.1f%%", share);
	page_put_cell(page, ink, span_of(text), REPORT_SHARE_COLUMNS);
}

/* No amount is longer than the larger total. */
static size_t amount_columns(const struct profile *profile)
{
	if (is_scaled(profile))
		return SCALED_COLUMNS;
	struct weight before = profile->total_before, after = profile->total;
	struct buffer text = {0};
	weight_format_grouped(&text, before.whole > after.whole ? before.whole : after.whole);
	size_t columns = text.len + (before.fraction || after.fraction ? strlen(".00") : 0);
	buffer_release(&text);
	return columns > SCALED_COLUMNS ? columns : SCALED_COLUMNS;
}

static bool shows_amounts(const struct report *report)
{
	return !report->page.width || report->page.width >= WIDTH_FOR_AMOUNTS;
}

void report_put_amount(struct report *report, struct weight weight)
{
	if (!shows_amounts(report))
		return;
	struct buffer text = {0};
	report_add_amount(&text, report->profile, weight);
	page_put_cell(&report->page, INK_FAINT, buffer_span(&text),
		      amount_columns(report->profile));
	buffer_release(&text);
}

void report_put_amount_heading(struct report *report, const char *heading)
{
	if (shows_amounts(report))
		page_put_cell(&report->page, INK_FAINT, span_of(heading),
			      amount_columns(report->profile));
}

void report_put_function(struct report *report, struct span name, struct frame_info info)
{
	struct page *page = &report->page;
	page_put_name(page, info.origin == ORIGIN_OWN ? INK_OWN : INK_PLAIN, name);
	struct buffer place = {0};
	if (info.file && info.origin == ORIGIN_OWN) {
		buffer_printf(&place, "  %s", span_base_name(span_of(info.file)).ptr);
		if (info.line)
			buffer_printf(&place, ":%" PRIu32, info.line);
	} else if (info.module && info.origin == ORIGIN_SYSTEM && !span_starts(name, "[")) {
		buffer_printf(&place, "  %s", span_base_name(span_of(info.module)).ptr);
	}
	/* A script's anonymous functions are named by their place. */
	if (place.len && span_ends(name, buffer_string(&place) + 1))
		place.len = 0;
	if (page_measure(buffer_span(&place)) <= page_room(page))
		page_put(page, INK_FAINT, buffer_span(&place));
	buffer_release(&place);
	page_end_line(page);
}

void report_json_key(struct report *report, const char *key)
{
	struct buffer *out = &report->page.text;
	if (out->len && !strchr("[{", out->data[out->len - 1]))
		buffer_add_char(out, ',');
	if (key)
		buffer_printf(out, "\"%s\":", key);
}

void report_json_string(struct report *report, const char *key, const char *string_or_null)
{
	report_json_key(report, key);
	if (string_or_null)
		text_add_json(&report->page.text, span_of(string_or_null));
	else
		buffer_add_string(&report->page.text, "null");
}

void report_json_weight(struct report *report, const char *key, struct weight weight)
{
	report_json_key(report, key);
	weight_format(&report->page.text, weight);
}

void report_json_share(struct report *report, const char *key, struct weight part,
		       struct weight whole)
{
	report_json_weight(report, key, weight_from_double(report_share(part, whole)));
}

void report_json_count(struct report *report, const char *key, uint64_t count)
{
	if (count)
		report_json_weight(report, key, weight_of(count));
	else
		report_json_string(report, key, NULL);
}

void report_json_function(struct report *report, struct span name, struct frame_info info)
{
	report_json_key(report, "name");
	text_add_json(&report->page.text, name);
	report_json_string(report, "origin", origin_word(info.origin));
	report_json_string(report, "module", info.module);
	report_json_string(report, "file", info.file);
	report_json_count(report, "line", info.line);
}

void report_json_row(struct report *report, const struct ranking_row *row)
{
	report_json_function(report, row->name, row->place);
	report_json_weight(report, "self", row->self);
	report_json_share(report, "self_percent", row->self, report->profile->total);
	report_json_weight(report, "total", row->total);
	report_json_share(report, "total_percent", row->total, report->profile->total);
}

void report_json_open(struct report *report, const char *key, char bracket)
{
	report_json_key(report, key);
	buffer_add_char(&report->page.text, bracket);
}

void report_json_close(struct report *report, char bracket)
{
	buffer_add_char(&report->page.text, bracket);
}
