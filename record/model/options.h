/* What to record, how, and how its stacks are named. */
#pragma once

#include "core/options/options.h"
#include "record/process/pid_list.h"
#include "symbols/naming_options.h"

struct recording;

enum sampler_choice {
	SAMPLER_AUTO,
	SAMPLER_PERF,
	SAMPLER_TIMER,
	SAMPLER_PTRACE,
};

enum heap_view {
	HEAP_OFF,
	HEAP_LIVE,
	HEAP_PEAK,
	HEAP_TOTAL,
};

/* Where snapshots and intervals go. Both kinds of sink are called on a thread of the recorder's,
 * with a recording that has samples and is theirs until they return. Sampling goes on meanwhile. */
struct snapshot_sink {
	/* Each is numbered after this file: "heap.svg" gives "heap.001.svg". */
	const char *base_path;
	/* NULL if none are wanted. */
	bool (*write)(void *context, struct recording *recording, const char *path,
		      struct error *err);
	void *context;
};

/* Gets each interval once, and so every sample. Without --interval that is the whole result. */
struct interval_sink {
	void (*take)(void *context, struct recording *recording); /* may be NULL */
	void *context;
};

/* How many numbered files are kept. 0 is no limit. */
struct retention {
	uint64_t count, age_ns, bytes;
};

/* What the recorder has to say while it runs. */
enum record_news {
	NEWS_STATUS, /* replaces the last one; an empty text erases it */
	NEWS_DETAIL,
	NEWS_INFO,
	NEWS_WARNING,
	NEWS_ERROR,
};

/* All zeros is the default. What a source needs under --root is listed in sources/root/wire.c. */
struct record_options {
	/* record_option_table: what to record, and how. */
	struct pid_list pids;
	bool no_children, all_cpus;
	const char *cpus, *cgroup;
	unsigned frequency;
	const char *event;
	enum sampler_choice sampler;
	uint64_t duration_ns, delay_ns;
	bool async; /* the time of tasks, for which `wall` is set too */
	bool off_cpu, wall, wakers;
	enum heap_view heap;
	uint64_t heap_sample_bytes, snapshot_interval_ns;
	uint64_t last_ns;
	double trigger_percent;
	struct retention retain;
	const char *sudo_flags; /* not NULL with --root */
	bool ignore_status;
	unsigned repeat; /* 0 without --repeat */
	const char *save;
	unsigned compression_level;
	const char *perf_command;

	struct naming_options naming; /* its lists are borrowed */

	/* Set by the program. */
	char **command;	       /* ends with NULL; NULL to attach to `pids` */
	bool keep_timeline;    /* the profile is for a flame chart */
	bool keep_samples;     /* the program writes the recording as text or perf.data */
	bool stdout_to_stderr; /* of the command */
	const char *output;    /* a perf.data file to write, like `save` */
	struct snapshot_sink snapshots;
	const struct recording *relative; /* whose catalogue is to be shared; or NULL */
	struct interval_sink intervals;
	/* Called from any thread. May be NULL. */
	void (*listen)(enum record_news kind, const char *text);
};

void record_options_release(struct record_options *options);
/* Whether the target is whatever runs on processors, and not some processes. */
bool record_is_of_machine(const struct record_options *options);
/* Whether the recorder itself writes a perf.data file. */
bool record_saves(const struct record_options *options);
void record_tell(const struct record_options *options, enum record_news kind, const char *format,
		 ...) __attribute__((format(printf, 3, 4)));
