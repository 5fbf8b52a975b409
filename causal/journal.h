/* Writes the records of a profile.coz. causal/results.h reads them. */
#pragma once

#include "core/base/buffer.h"

/* What one experiment found, apart from its progress points. */
struct outcome {
	struct span selected, where; /* `where` may be empty */
	unsigned percent;
	uint64_t elapsed_ns, delay_ns, warm_up_ns, selected_ns, queued_ns;
};

/* `wall_ns` counts from the epoch. */
void journal_startup(struct buffer *out, uint64_t wall_ns, char *const *command, uint64_t build,
		     bool end_to_end);
void journal_experiment(struct buffer *out, const struct outcome *outcome);
void journal_throughput(struct buffer *out, struct span name, bool aligned, uint64_t visits);
void journal_latency(struct buffer *out, struct span name, bool aligned, uint64_t arrivals,
		     uint64_t departures, double in_flight);
void journal_runtime(struct buffer *out, uint64_t elapsed_ns, uint64_t cpu_ns);
void journal_samples(struct buffer *out, struct span location, uint64_t cpu_ns);
void journal_note(struct buffer *out, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/* A note on the command line, which is shown only while its run is the last. */
void journal_passing_note(struct buffer *out, const char *text);

/* The time that the imagined program took: at least 1. */
uint64_t outcome_duration_ns(const struct outcome *outcome);
