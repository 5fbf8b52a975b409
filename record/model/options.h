/* What to record, how, and how its stacks are named. */
#pragma once

#include "core/options/options.h"
#include "record/process/pid_list.h"
#include "symbols/naming_options.h"

struct recording;

enum heap_view {
	HEAP_OFF,
	HEAP_LIVE,
	HEAP_PEAK,
	HEAP_TOTAL,
};

/* Where snapshots of the heap go. */
struct snapshot_sink {
	/* Each is numbered after this file: "heap.svg" gives "heap.001.svg". */
	const char *base_path;
	/* Writes a recording that has samples and goes on afterwards. NULL if none are wanted. */
	bool (*write)(void *context, struct recording *recording, const char *path,
		      struct error *err);
	void *context;
};

/* All zeros is the default. */
struct record_options {
	/* record_option_table: what to record, and how. */
	struct pid_list pids;
	bool no_children;
	unsigned frequency;
	const char *event;
	uint64_t duration_ns, delay_ns;
	bool off_cpu, wall;
	enum heap_view heap;
	uint64_t heap_sample_bytes, snapshot_interval_ns;
	const char *sudo_flags; /* not NULL with --root */
	bool ignore_status;
	const char *save;
	unsigned compression_level;
	const char *perf_command;

	struct naming_options naming; /* its lists are borrowed */

	/* Set by the program. */
	char **command;	       /* ends with NULL; NULL to attach to `pids` */
	bool keep_timeline;    /* the profile is for a flame chart */
	bool keep_samples;     /* the recording is to be written as text or perf.data */
	bool stdout_to_stderr; /* of the command */
	struct snapshot_sink snapshots;
};

void record_options_release(struct record_options *options);
