/* Turns the kernel's perf records into events, from a ring buffer or a perf.data file alike. */
#pragma once

#include "record/process/event.h"

#include <linux/perf_event.h>

/* Newer than some of the kernel headers that we build with. */
#define MISC_MMAP_BUILD_ID (1u << 14)

enum perf_decoded {
	PERF_DECODED_EVENT,
	PERF_DECODED_OTHER, /* sound but of no use to us, such as a mapping of data */
	PERF_DECODED_DAMAGED,
};

/* `record` is one whole record with its header, aligned to 8 bytes; `attr` describes the counter
 * that made it. Every size is checked. The event points into the record. A sample's weight is its
 * period: the record's, else the attribute's fixed one, else 1. */
enum perf_decoded perf_decode(const struct perf_event_attr *attr, struct span record,
			      struct event *event);
