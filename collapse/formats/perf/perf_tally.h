/* Decides which samples of `perf script` text count, and describes the profile that they make. */
#pragma once

#include "collapse/formats/perf/perf_syntax.h"
#include "collapse/text/reader.h"

/* An event as it is printed. */
struct perf_event_tally {
	bool counts;
	uint64_t samples;
};

struct perf_tally {
	const struct collapse_options *options;
	/* --event-filter, or the type of the first event; NULL until there is one. */
	char *wanted;
	struct names *event_names;
	ARRAY(struct perf_event_tally) events; /* by name_id */

	/* Of the samples that count. */
	uint64_t samples, with_period, with_frames, with_call_chain, without_header;
	uint64_t first_ns, last_ns;
	uint64_t reference_clock_ns, reference_unix_ns; /* one instant; 0 if none is given */
	uint64_t cut; /* samples that stop within a frame's line */
	uint64_t lost;
	struct names *commands, *notes; /* from stackrecord's comments */
};

/* `first` is the tally that has chosen the event, or NULL. */
void perf_tally_init(struct perf_tally *tally, const struct collapse_options *options,
		     const struct perf_tally *first);
void perf_tally_release(struct perf_tally *tally);

/* Tallies a sample, and says whether it counts. */
bool perf_tally_sample(struct perf_tally *tally, const struct perf_header *header);
void perf_tally_side_band(struct perf_tally *tally, const struct perf_header *header);
/* False unless the line is a comment that stackrecord writes, or gives the time of day. */
bool perf_tally_comment(struct perf_tally *tally, struct span line);
void perf_tally_merge(struct perf_tally *into, const struct perf_tally *from);
/* Sets the profile's unit, event, duration and notes. */
void perf_tally_describe(const struct perf_tally *tally, struct profile *profile);
