/* A perf.data file that is written period by period. Until it is finished it lies beside its place
 * as PATH.partial, where it is always readable and on the disk up to the last period. While the
 * disk is full, periods wait in memory, and past a limit they are counted as lost. */
#pragma once

#include "record/model/recording.h"

struct saved_file;

/* NULL if the path cannot be written to. No file is made before the first period. */
struct saved_file *saved_file_open(const char *path, const struct record_options *options,
				   struct error *err);
/* Removes what was not finished. Accepts NULL. */
void saved_file_free(struct saved_file *file);

/* A period that `is_state` replaces all before it. */
void saved_file_add(struct saved_file *file, struct recording *period);
/* Makes sure that a power cut costs nothing that was added. It may take a while. */
void saved_file_sync(struct saved_file *file);

/* In these, `sum` is all the periods merged. */

/* Writes a finished copy, and goes on. */
bool saved_file_copy(struct saved_file *file, struct recording *sum, const char *path,
		     struct error *err);
/* Gives the file its name. One that is there becomes PATH.old. */
bool saved_file_finish(struct saved_file *file, struct recording *sum, struct error *err);
/* After a failure: keeps it elsewhere. Gives the path for the caller to free, or NULL. */
char *saved_file_rescue(struct saved_file *file, struct recording *sum);
/* Samples for which there was no room. */
uint64_t saved_file_dropped_count(const struct saved_file *file);
