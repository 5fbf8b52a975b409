/* The buffers that the kernel writes records to, one for each processor. They belong to idle
 * counters on our own process, so they last whichever of the target's threads exit. */
#pragma once

#include "record/perfdata/event_names.h"

#include <time.h>

struct perf_ring {
	int fd; /* readable when the ring is filling up; the target of PERF_EVENT_IOC_SET_OUTPUT */
	struct perf_event_mmap_page *page;
};

/* All zeros is empty. */
struct perf_rings {
	ARRAY(struct perf_ring) all; /* in the order of the placements */
	bool wakes_at_once; /* set it before opening, to have a ring readable at each record */
	size_t data_bytes;
	uint64_t *scratch;
	struct pollfd *polled;
};

/* Makes them as near to `wanted_bytes` each as the limit on locked memory allows. */
bool perf_rings_open(struct perf_rings *rings, const struct perf_placements *placements,
		     size_t wanted_bytes, struct error *err);
void perf_rings_release(struct perf_rings *rings);
/* Whether that limit leaves each of them room for a few whole samples. */
bool perf_rings_would_be_roomy(void);

/* Waits until a ring is readable, or `timeout`, which may be NULL, is over. False once `stop_fd` is
 * readable. One thread at a time. */
bool perf_rings_wait(struct perf_rings *rings, int stop_fd, const struct timespec *timeout);
/* Passes on each whole record that has arrived. One thread at a time. */
void perf_rings_drain(struct perf_rings *rings, void (*take)(void *context, struct span record),
		      void *context);
