/* Events by the names that perf gives them, and the counter that each needs on each processor. */
#pragma once

#include "core/base/error.h"
#include "core/base/memory.h"
#include "core/base/span.h"

#include <linux/perf_event.h>

#define PERF_DEVICES_FOLDER "/sys/bus/event_source/devices"

struct perf_named_event {
	struct span name; /* without modifiers or PMU; borrowed from the text, or a literal */
	struct span pmu;  /* "cpu_core" in "cpu_core/cycles/"; else empty */
	uint32_t type;
	uint64_t config;
	bool user_only, kernel_only;
	unsigned precision;
};

/* Takes hardware, software and cache events, raw ones such as "r01c2", and tracepoints, each
 * perhaps with the modifiers u, k and p. */
bool event_name_parse(const char *text, struct perf_named_event *event, struct error *err);
/* Whether it counts nanoseconds of CPU time. */
bool event_name_is_clock(const struct perf_named_event *event);

/* A processor, and the type and config that count an event on it. */
struct perf_placement {
	int cpu;
	uint32_t type;
	uint64_t config;
};

/* Release with free(placements.items). */
struct perf_placements {
	struct perf_placement *items;
	size_t count;
	size_t capacity;
};

/* Replaces `placements` with one for each processor in `online`, a list such as "0-3,8". A hybrid
 * machine has a PMU for each kind of core, and a hardware event must name the right one. */
bool event_name_place(const struct perf_named_event *event, const char *devices_folder,
		      struct span online, struct perf_placements *placements, struct error *err);

/* The name of a hardware or software event; NULL for any other. */
const char *event_name_of(const struct perf_event_attr *attr);

/* An event without its modifiers and hybrid-CPU prefix: "cpu_core/cycles/P" gives "cycles". */
struct span perf_event_type(struct span event);
/* A filter that has modifiers or a prefix matches exactly; any other matches the event's type. */
bool perf_event_matches(struct span event, struct span filter);

/* Lists of processors, as the kernel writes them: "0-3,8". */
bool event_name_is_cpu_list(struct span list);
bool event_name_lists_cpu(struct span list, int cpu);
