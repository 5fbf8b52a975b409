/* Recording, as a program's main() sees it:
 *
 *	struct recording *recording = record_run(&options, &status, &err);
 *	struct profile *profile = record_profile(recording, &err);
 *	record_print_summary(recording);
 *	... write the output ...
 *	status = record_exit_status(recording);
 *	recording_free(recording);
 */
#pragma once

#include "core/options.h"
#include "core/output.h"
#include "record/recording.h"

#include <sys/types.h>

struct pid_list {
	pid_t *items;
	size_t count;
	size_t capacity;
};

static inline bool pid_list_has(const struct pid_list *pids, pid_t pid)
{
	for (size_t i = 0; i < pids->count; i++)
		if (pids->items[i] == pid)
			return true;
	return false;
}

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

	/* record_naming_option_table: how stacks are shown. */
	bool split_threads;
	struct string_list skip_after;

	struct symbol_options symbols; /* symbol_option_table */

	/* Set by the program. The first four are the flags of stackcollapse-perf. */
	bool include_pid, include_addresses, annotate_kernel, annotate_jit;
	char **command;	       /* ends with NULL; NULL to attach to `pids` */
	bool keep_timeline;    /* the profile is for a flame chart */
	bool keep_samples;     /* the recording is to be written as text or perf.data */
	bool stdout_to_stderr; /* of the command */
	struct snapshot_sink snapshots;
};

/* Both set fields of struct record_options. The second also applies to reading perf.data. */
extern const struct option_spec record_option_table[];
extern const struct option_spec record_naming_option_table[];
/* False if options contradict each other, or name nothing to record: a mistake of usage. */
bool record_options_check(const struct record_options *options, struct error *err);
void record_options_release(struct record_options *options);
/* Whether --skip-after names this function, which may be NULL. */
bool record_skips_after(const struct record_options *options, const char *function);

/* Runs the command or attaches, until the target exits, --duration is over or a signal such as
 * Ctrl-C arrives, and writes --save. Call it before starting any thread. The options must outlive
 * the recording. On failure returns NULL, and sets `*failure_status` to the status to exit with. */
struct recording *record_run(const struct record_options *options, int *failure_status,
			     struct error *err);

/* False, with the likely reason, if the recording is empty. */
bool record_has_samples(const struct recording *recording, struct error *err);
/* The caller frees the profile, which has the notes on quality and needs the recording no more.
 * NULL, with the likely reason, if there are no samples. */
struct profile *record_profile(struct recording *recording, struct error *err);
/* The same into an empty profile. */
void record_fill_profile(struct recording *recording, struct profile *profile);
/* As `perf script` would print it. The recording must have kept its samples. */
void record_write_script(struct recording *recording, struct output *output);
/* Samples, time and the notes on quality, on stderr. Do not print the profile's notes as well. */
void record_print_summary(struct recording *recording);
/* The command's status, or 0 with --ignore-status or without a command; 1 if --save failed. */
int record_exit_status(const struct recording *recording);
