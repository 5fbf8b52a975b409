/* Works out which counters to open, by trying on ourselves what this kernel and user allow. */
#pragma once

#include "record/model/options.h"
#include "record/perfdata/event_names.h"

struct perf_plan {
	/* Samples running threads, or with --off-cpu only reports what they map, fork and so on. */
	struct perf_event_attr main;
	/* Samples every switch off a processor, if `samples_switches`. Its records are laid out as
	 * those of `main` are. */
	struct perf_event_attr switches;
	bool samples_switches;
	/* Waits are wanted but their stacks cannot be sampled, so they must be looked for. */
	bool probes_waits;
	bool counts_time, misses_kernel;
	struct perf_placements placements; /* of `main` */
	uint64_t interval_ns;		   /* between two samples of a running thread */
};

/* Also sets the recording's unit, event and frequency. */
bool perf_plan_make(struct perf_plan *plan, struct recording *recording, struct error *err);
/* Shortens the copies of stacks, if whole ones would not fit in rings of this size. */
void perf_plan_fit_rings(struct perf_plan *plan, struct recording *recording, size_t ring_bytes);

struct perf_totals {
	uint64_t counted; /* the sum of the counters' values; 0 if samples were lost */
	uint64_t sampled; /* the sum of the samples' weights */
	uint64_t exit_count;
};

/* Tells the user what is in no sample: the kernel's part, or that of short-lived threads. */
void perf_plan_note_gaps(const struct perf_plan *plan, struct recording *recording,
			 struct perf_totals totals);
void perf_plan_release(struct perf_plan *plan);

/* perf_event_open(), close-on-exec. */
int perf_counter_open(const struct perf_event_attr *attr, pid_t pid, int cpu);
bool perf_events_see_kernel(void);
/* False, with the cause and its remedy as a sentence, if we may not use perf events at all. */
bool perf_events_allowed(struct error *why_not);
