/* How input is read and folded. */
#pragma once

#include "core/options/options.h"
#include "symbols/naming_options.h"

enum folded_columns {
	COLUMNS_DETECT,
	COLUMNS_PLAIN,
	COLUMNS_DIFFERENTIAL,
};

/* A value of --from or --to. */
struct time_point {
	enum {
		TIME_NONE,
		TIME_OFFSET,
		TIME_BEFORE_END,
		TIME_OF_DAY,
	} kind;
	int64_t ns;	      /* the offset, or the time since midnight */
	int year, month, day; /* 0 without a date */
	bool utc;
	const char *text;
};

struct time_range {
	struct time_point from, to;
};

/* All zeros is the default. */
struct collapse_options {
	const struct format *format; /* NULL to detect it */
	unsigned threads;	     /* 0 for one per processor */
	size_t chunk_bytes;	     /* how much text a thread takes at once; 0 for the default */
	bool keep_timeline, keep_breakdown; /* as in struct profile */
	struct time_range range;
	struct naming_options naming;
	bool open_no_binaries; /* for fuzzing, where the input must not choose files to open */

	/* perf, perf.data */
	bool count_samples;
	const char *event_filter;

	/* dtrace */
	bool include_offset;

	/* bpftrace; pprof and the heap profiles */
	const char *map_name, *sample_type;

	/* sample, vtune, jstack */
	bool no_modules, include_idle, no_thread_names, shorten_packages;

	/* ghcprof, vsprof */
	bool weigh_time, weigh_bytes, weigh_ticks;

	/* folded */
	enum folded_columns columns;
};
