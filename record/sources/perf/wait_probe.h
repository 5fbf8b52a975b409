/* Finds out where threads are blocked, when perf events tell only that they are: without
 * privilege, and for waits that began before we attached. One thread at a time. */
#pragma once

#include "core/base/intmap.h"
#include "core/base/memory.h"
#include "record/sources/perf/kernel_functions.h"
#include "record/sources/thread_capture.h"

struct wait_candidate {
	uint32_t pid, tid;
	uint64_t time_ns;
	bool blocked;
};

/* All zeros is empty. */
struct wait_probe {
	struct kernel_functions *kernel; /* borrowed; set it to have kernel frames */

	/* Private. */
	ARRAY(struct wait_candidate) candidates;
	struct intmap by_tid;
	struct thread_capture capture;
	ARRAY(uint64_t) chain;
};

/* Tells of a thread's switch on or off a processor, in any order. */
void wait_probe_notice(struct wait_probe *probe, struct wait_candidate candidate);
/* Gives a SAMPLE_WAIT_BEGINS for each noticed thread that is still blocked, and forgets them. */
void wait_probe_look(struct wait_probe *probe, struct event_sink sink);
void wait_probe_release(struct wait_probe *probe);
