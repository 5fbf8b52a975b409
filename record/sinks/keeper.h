/* Takes a live recording's periods, and on a thread of its own names them and writes them wherever
 * the options say: into the result, saved files, snapshots, intervals or the window of --last. */
#pragma once

#include "record/model/options.h"
#include "record/model/recording.h"

enum period_end {
	PERIOD_IS_FULL,
	PERIOD_ENDS_INTERVAL,
	PERIOD_IS_WANTED, /* SIGUSR1 */
	PERIOD_IS_LAST,
};

struct keeper;

/* Borrows the options. NULL if a file that they name cannot be written. */
struct keeper *keeper_new(const struct record_options *options, struct error *err);
void keeper_free(struct keeper *keeper);

/* Writes to the eventfd once keeper_is_done(). */
bool keeper_start(struct keeper *keeper, int wake_fd, struct error *err);
/* Takes the period, and never waits. */
void keeper_add(struct keeper *keeper, struct recording *period, enum period_end reason);
/* Whether the last period has come, and all is named and written. */
bool keeper_is_done(struct keeper *keeper);
/* After that, and once: the whole recording, its window or its last interval, for the caller to
 * free. */
struct recording *keeper_result(struct keeper *keeper);

/* Instead of all the above: saves a recording that was made in one piece. */
void keeper_save(struct keeper *keeper, struct recording *recording);
/* The same in steps, for one that is made in parts. */
void keeper_save_part(struct keeper *keeper, struct recording *part);
void keeper_save_end(struct keeper *keeper, struct recording *sum);
