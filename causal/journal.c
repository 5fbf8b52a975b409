#include "causal/journal.h"

#include "causal/results.h"
#include "core/base/text.h"

#include <inttypes.h>
#include <math.h>

static void add_text(struct buffer *out, const char *key, struct span text)
{
	buffer_printf(out, "\t%s=", key);
	text_add_on_one_line(out, text);
}

static void add_number(struct buffer *out, const char *key, uint64_t number)
{
	buffer_printf(out, "\t%s=%" PRIu64, key, number);
}

static uint64_t in_samples(uint64_t cpu_ns)
{
	return (cpu_ns + RESULTS_SAMPLE_NS / 2) / RESULTS_SAMPLE_NS;
}

uint64_t outcome_duration_ns(const struct outcome *outcome)
{
	return outcome->elapsed_ns > outcome->delay_ns ? outcome->elapsed_ns - outcome->delay_ns
						       : 1;
}

void journal_startup(struct buffer *out, uint64_t wall_ns, char *const *command, uint64_t build,
		     bool end_to_end)
{
	struct buffer text = {0};
	text_add_command(&text, command);
	buffer_printf(out, "startup\ttime=%" PRIu64 "\tflamekit=%u\tbuild=%016" PRIx64, wall_ns,
		      RESULTS_VERSION, build);
	if (end_to_end)
		add_number(out, "end-to-end", 1);
	add_text(out, "command", buffer_span(&text));
	buffer_add_char(out, '\n');
	buffer_release(&text);
}

void journal_experiment(struct buffer *out, const struct outcome *outcome)
{
	buffer_add_string(out, "experiment");
	add_text(out, "selected", outcome->selected);
	buffer_printf(out, "\tspeedup=%u.%02u", outcome->percent / 100, outcome->percent % 100);
	add_number(out, "duration", outcome_duration_ns(outcome));
	add_number(out, "selected-samples", in_samples(outcome->selected_ns));
	add_number(out, "selected-time", outcome->selected_ns);
	add_number(out, "elapsed", outcome->elapsed_ns);
	add_number(out, "warm-up", outcome->warm_up_ns);
	add_number(out, "queued", outcome->queued_ns);
	if (outcome->where.len)
		add_text(out, "where", outcome->where);
	buffer_add_char(out, '\n');
}

void journal_throughput(struct buffer *out, struct span name, bool aligned, uint64_t visits)
{
	buffer_add_string(out, "throughput-point");
	add_text(out, "name", name);
	add_number(out, "delta", visits);
	add_number(out, "aligned", aligned);
	buffer_add_char(out, '\n');
}

void journal_latency(struct buffer *out, struct span name, bool aligned, uint64_t arrivals,
		     uint64_t departures, double in_flight)
{
	in_flight = fmax(in_flight, 0);
	buffer_add_string(out, "latency-point");
	add_text(out, "name", name);
	add_number(out, "arrivals", arrivals);
	add_number(out, "departures", departures);
	buffer_printf(out, "\tdifference=%.0f\tin-flight=%.6f", in_flight, in_flight);
	add_number(out, "aligned", aligned);
	buffer_add_char(out, '\n');
}

void journal_runtime(struct buffer *out, uint64_t elapsed_ns, uint64_t cpu_ns)
{
	buffer_printf(out, "runtime\ttime=%" PRIu64 "\tcpu=%" PRIu64 "\n", elapsed_ns, cpu_ns);
}

void journal_samples(struct buffer *out, struct span location, uint64_t cpu_ns)
{
	buffer_add_string(out, "samples");
	add_text(out, "location", location);
	add_number(out, "count", in_samples(cpu_ns));
	buffer_add_char(out, '\n');
}

void journal_note(struct buffer *out, const char *format, ...)
{
	struct buffer text = {0};
	va_list arguments;
	va_start(arguments, format);
	buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	buffer_add_string(out, "shutdown");
	add_text(out, "note", buffer_span(&text));
	buffer_add_char(out, '\n');
	buffer_release(&text);
}

void journal_passing_note(struct buffer *out, const char *text)
{
	buffer_add_string(out, "shutdown\tpassing=1");
	add_text(out, "note", span_of(text));
	buffer_add_char(out, '\n');
}
