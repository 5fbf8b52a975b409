/* Recording, as a program's main() sees it:
 *
 *	options.listen = record_print_news;
 *	struct recording *recording = record_run(&options, &status, &err);
 *	struct profile *profile = record_profile(recording, &err);
 *	record_print_summary(recording);
 *	... write the output ...
 *	status = record_exit_status(recording);
 *	recording_free(recording);
 */
#pragma once

#include "core/io/output.h"
#include "record/model/options.h"
#include "record/model/quality.h"
#include "record/model/recording.h"
#include "record/sinks/rescue.h"

extern const struct option_spec record_option_table[];
/* False if options contradict each other, or name nothing to record: a mistake of usage. */
bool record_options_check(const struct record_options *options, struct error *err);

/* Runs the command or attaches, until the target exits, --duration is over or a signal such as
 * Ctrl-C arrives, and writes --save and all numbered files. If the result `is_delivered`, there
 * is nothing left to write. Call it before starting any thread. The options must outlive
 * the recording. On failure returns NULL, and sets `*failure_status` to the status to exit with. */
struct recording *record_run(const struct record_options *options, int *failure_status,
			     struct error *err);

/* The caller frees the profile, which has the notes on quality and needs the recording no more.
 * NULL, with the likely reason, if there are no samples. */
struct profile *record_profile(struct recording *recording, struct error *err);
/* The same into an empty profile. */
void record_fill_profile(struct recording *recording, struct profile *profile);
/* As `perf script` would print it. The recording must have kept its samples. */
void record_write_script(struct recording *recording, struct output *output);
/* For `listen`: prints on stderr. */
void record_print_news(enum record_news kind, const char *text);
/* Samples, time and the notes on quality, on stderr. Do not print the profile's notes as well. */
void record_print_summary(struct recording *recording);
/* The command's status, or 0 with --ignore-status or without a command; 1 if it `has_failed`. */
int record_exit_status(const struct recording *recording);
