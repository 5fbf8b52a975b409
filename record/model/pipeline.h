/* Takes events in order of time, follows threads and address spaces, unwinds each sample and adds
 * it to a recording. It is the part of the recorder that outlives a period. One thread at a time.
 */
#pragma once

#include "record/model/recording.h"
#include "record/process/event.h"

#include <sys/types.h>

struct pipeline;

/* Borrows the recording, whose `live`, `arch` and `kernel` must be set by the first event. */
struct pipeline *pipeline_new(struct recording *recording);
void pipeline_free(struct pipeline *pipeline);

/* Leaves out what happens before `start_ns` or after `end_ns`. At first nothing is left out. */
void pipeline_set_window(struct pipeline *pipeline, uint64_t start_ns, uint64_t end_ns);

/* Has `report` called with the runtime addresses that a thread's stack copy lacked, whenever an
 * unmapped page made it end early. */
void pipeline_report_holes(struct pipeline *pipeline,
			   void (*report)(pid_t tid, uint64_t start, uint64_t end));

/* Where the source runs in another process than the unwinding, as under --root. That side's
 * pipeline forwards its events and does nothing else; this side's relays the holes. */
struct hole_sink {
	void (*take)(void *context, pid_t tid, uint64_t start, uint64_t end);
	void *context;
};

void pipeline_forward(struct pipeline *pipeline, struct event_sink sink);
void pipeline_relay_holes(struct pipeline *pipeline, struct hole_sink relay);
void pipeline_tell_hole(struct pipeline *pipeline, pid_t tid, uint64_t start, uint64_t end);

/* Has `lets_pass`, or nothing if that is NULL, asked about each event first. It may push others. */
void pipeline_filter(struct pipeline *pipeline,
		     bool (*lets_pass)(void *context, const struct event *event), void *context);

void pipeline_push(struct pipeline *pipeline, const struct event *event);
/* Says whether what the next samples point to lasts until pipeline_settle(), so that they may be
 * unwound on other threads. They are counted by the time that it returns. */
void pipeline_lend(struct pipeline *pipeline, bool may_borrow);
void pipeline_settle(struct pipeline *pipeline);
/* A sink that calls pipeline_push(). */
struct event_sink pipeline_sink(struct pipeline *pipeline);
/* Unwinds a sample without counting it, for a source that learns weights later and then calls
 * recording_add_sample() itself. Returns an index into the recording's `stacks`. */
uint32_t pipeline_stack_of(struct pipeline *pipeline, const struct event *sample);

/* The module of a process's generated code, borrowed until the next event; or NULL. */
struct module *pipeline_jit(struct pipeline *pipeline, pid_t pid);
/* Whether a process that was seen to start, and not to exit, satisfies `test`. */
bool pipeline_has_process(const struct pipeline *pipeline, bool (*test)(pid_t pid));

/* Ends the open period, with its share of the waits that go on, and frees the modules that have no
 * user left. The caller frees the result. See period.h. */
struct recording *pipeline_cut(struct pipeline *pipeline, uint64_t end_ns, bool keep_indexes);

/* Counts the waits that are still going on at `end_ns`. */
void pipeline_finish(struct pipeline *pipeline, uint64_t end_ns);
