/* Samples of the threads that end waits, from the scheduler's tracepoint, which fires in the waker.
 */
#pragma once

#include "core/base/error.h"
#include "record/process/event.h"
#include "record/sources/perf/kernel_functions.h"

#include <linux/perf_event.h>

struct wakers {
	struct perf_event_attr attr;

	/* Private. */
	uint64_t tid_offset;
	struct kernel_range sending;
};

/* `like` is the counter that samples switches, which must have PERF_SAMPLE_RAW. */
bool wakers_plan(struct wakers *wakers, const struct perf_event_attr *like,
		 struct kernel_functions *kernel, struct error *err);
/* Makes a sample from that counter a SAMPLE_WAKES, and leaves any other alone. False if it is
 * to be dropped, since no thread of ours did it. The sample must still point into its record. */
bool wakers_interpret(const struct wakers *wakers, struct event_sample *sample);
