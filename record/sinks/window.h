/* --last: the latest periods, and --trigger-cpu, which says when they are worth writing. */
#pragma once

#include "record/model/recording.h"

/* All zeros is empty. */
struct window {
	ARRAY(struct recording *) periods; /* oldest first */

	/* Private. */
	uint64_t spike_start_ns; /* 0 unless one has begun and is not written yet */
	bool is_in_written_spike;
};

/* Takes the period, and frees those that --last no longer covers. True if the window now holds a
 * spike that should be written; it is each spike once. */
bool window_add(struct window *window, struct recording *period);
void window_release(struct window *window);
