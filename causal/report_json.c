#include "causal/report.h"

#include "core/base/text.h"

#include <math.h>

#define JSON_VERSION 1

static void add_text(struct buffer *out, const char *key, const char *text)
{
	buffer_printf(out, "\"%s\": ", key);
	if (text)
		text_add_json(out, span_of(text));
	else
		buffer_add_string(out, "null");
}

static void add_number(struct buffer *out, const char *key, double number)
{
	if (isfinite(number))
		buffer_printf(out, ", \"%s\": %.4f", key, number);
	else
		buffer_printf(out, ", \"%s\": null", key);
}

static void begin_item(struct buffer *out, size_t index, int indent)
{
	buffer_printf(out, "%s\n%*s", index ? "," : "", indent, "");
}

static void add_estimate(struct buffer *out, const struct estimate *estimate)
{
	buffer_printf(out, "{\"speedup\": %.2f", estimate->percent / 100.0);
	add_number(out, "gain", estimate->gain);
	add_number(out, "margin", estimate->margin);
	buffer_printf(out, ", \"experiments\": %zu}", estimate->experiment_count);
}

static void add_curve(struct buffer *out, const struct curve *curve)
{
	buffer_add_char(out, '{');
	add_text(out, "name", curve->name);
	buffer_add_string(out, ", ");
	add_text(out, "where", curve->where);
	add_number(out, "cpu_share", curve->cpu_share);
	add_number(out, "phase", curve->phase);
	buffer_add_string(out, ",\n     \"headline\": ");
	add_estimate(out, &curve->headline);
	buffer_add_string(out, ",\n     \"curve\": [");
	for (size_t i = 0; i < curve->estimates.count; i++) {
		begin_item(out, i, 6);
		add_estimate(out, &curve->estimates.items[i]);
	}
	buffer_add_string(out, "]}");
}

static void add_point(struct buffer *out, const struct point_result *point)
{
	buffer_add_char(out, '{');
	add_text(out, "name", point->name);
	buffer_printf(out, ", \"kind\": \"%s\"", point->is_latency ? "latency" : "throughput");
	add_number(out, "baseline_ns", point->baseline_ns);
	buffer_add_string(out, ", \"candidates\": [");
	for (size_t i = 0; i < point->curves.count; i++) {
		begin_item(out, i, 4);
		add_curve(out, &point->curves.items[i]);
	}
	buffer_add_string(out, "]}");
}

void causal_report_json(struct buffer *out, const struct analysis *analysis)
{
	buffer_printf(out, "{\"version\": %d, ", JSON_VERSION);
	add_text(out, "command", analysis->command);
	buffer_printf(out, ", \"runs\": %zu, \"experiments\": %zu,\n \"notes\": [",
		      analysis->run_count, analysis->experiment_count);
	for (size_t i = 0; i < analysis->notes.count; i++) {
		begin_item(out, i, 2);
		text_add_json(out, span_of(analysis->notes.items[i]));
	}
	buffer_add_string(out, "],\n \"points\": [");
	for (size_t i = 0; i < analysis->points.count; i++) {
		begin_item(out, i, 2);
		add_point(out, &analysis->points.items[i]);
	}
	buffer_add_string(out, "]}\n");
}
