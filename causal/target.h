/* The program being profiled: its process, and the memory shared with the runtime inside it.
 * One at a time, since signals are caught on its behalf. */
#pragma once

#include "causal/settings.h"
#include "causal/shared.h"
#include "record/process/launch.h"

struct target {
	struct shared *shared;
	struct launch launch;
	uint64_t start_ns, end_ns;
	int exit_status;  /* set by target_end() */
	bool interrupted; /* by a signal to us, or by the end of its time */

	/* Private. */
	const struct causal_settings *settings;
	int shared_fd;
	uint32_t rings_heard;
};

/* Sets up the memory, so that it can be filled before the program starts. */
bool target_init(struct target *target, const struct causal_settings *settings, struct error *err);
/* Returns 0 once the program runs, else the status to exit with. */
int target_start(struct target *target, struct error *err);
/* Sleeps until the runtime rings, or for this long. False once the run is over. */
bool target_wait(struct target *target, uint64_t length_ns);
/* Lets the threads go, and ends the program if it has not ended by itself. */
void target_end(struct target *target);
void target_release(struct target *target);

/* How long its threads, living and ended, have waited for a processor. */
uint64_t target_queued_ns(const struct target *target);
/* Whether the user has told us to stop, as by Ctrl-C. */
bool target_stop_was_asked(void);
