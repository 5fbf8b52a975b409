/* --cmd: has the real perf do the recording, and reads the file that it leaves. */
#pragma once

#include "record/model/options.h"
#include "record/model/recording.h"

#include <signal.h>

/* False if the text, or another option beside it, is a mistake of usage. */
bool perf_command_check(const struct record_options *options, struct error *err);

/* As record_run(), which has blocked SIGCHLD and the signals that end a recording. perf starts
 * with `old_mask`. */
struct recording *perf_command_run(const struct record_options *options, const sigset_t *old_mask,
				   int *failure_status, struct error *err);
