/* A source of events about live processes. A session picks one and drives it: open, then the
 * command is forked, attach, then the command is executed, collect again and again, finish, close.
 * The first two and the last run on the main thread, and the rest on one other, which takes no
 * signals. A file needs none of this: its reader pushes events into a pipeline itself. */
#pragma once

#include "record/model/event_queue.h"
#include "record/model/options.h"
#include "record/model/pipeline.h"

#include <stdatomic.h>
#include <time.h>

/* All of it outlives the source. */
struct source_context {
	const struct record_options *options;
	/* The open period. The source sets its unit, event, frequency and notes, which last. The
	 * indexes of its stacks last only for a source that takes snapshots. */
	struct recording *recording;
	struct pipeline *pipeline;
	/* "NAME=VALUE" settings for the command, which open() may add to. */
	struct string_list environment;
	/* Set before attach(). If `launched`, the one process is our child and has yet to exec. */
	struct pid_list pids;
	bool launched;
	pid_t caller;		  /* the recorder that we work for, under --root */
	uint64_t start_ns;	  /* when --delay is over; the pipeline drops earlier samples */
	uint64_t end_ns;	  /* set before finish() */
	atomic_bool interrupted;  /* a signal has arrived that ends the recording */
	bool snapshot_is_routine; /* nobody has asked for it, and it needs no advice */
	/* A source that lags behind may say up to when it has pushed all events. */
	uint64_t settled_ns;
	/* Set by a source that cannot go on, after it has said why. */
	bool has_broken_down;
};

struct source_kind {
	/* Returns the state that the others get, or NULL. */
	void *(*open)(struct source_context *context, struct error *err);
	bool (*attach)(void *source, struct error *err);
	/* Pushes what has arrived into the pipeline, without waiting. Called every
	 * SOURCE_COLLECT_MS, so a source that cannot wait so long has a thread of its own. */
	void (*collect)(void *source);
	/* Stops, lets go of the processes and pushes the rest. False if the result is no use. */
	bool (*finish)(void *source, struct error *err);
	/* May come at any point after open(). */
	void (*close)(void *source);
	/* Optional: makes the recording show the present, and carries on. Ends each period. */
	void (*snapshot)(void *source);
};

#define SOURCE_COLLECT_MS 50

extern const struct source_kind source_deep;
extern const struct source_kind source_heap;
extern const struct source_kind source_machine;
extern const struct source_kind source_perf_events;
extern const struct source_kind source_ptrace;
extern const struct source_kind source_root;
extern const struct source_kind source_timer;

/* What sources share. */

/* Descriptors that a source must leave for opening binaries and the output. */
#define SOURCE_SPARE_FDS 8

/* In Hz: the user's or the default. */
unsigned source_frequency(const struct record_options *options);
/* Lifts an RLIMIT_* as far as we may. Call it in attach(), so that the command keeps its own. */
void source_raise_limit(int resource);
bool source_has_spare_fds(void);
/* Whether a signal that ends the recording has arrived, even if nobody has taken it yet. */
bool source_is_interrupted(const struct source_context *context);
/* Adds the event to the queue, or if unwinding is far behind, counts a sample as lost. */
void source_enqueue(struct event_queue *queue, const struct event *event);
/* Delivers the queue to a sink that leads to the pipeline and copies no sample's memory. If much
 * has piled up, several threads unwind it. */
void source_deliver(const struct source_context *context, struct event_queue *queue,
		    uint64_t until_ns, struct event_sink sink);
struct timespec source_timespec(uint64_t length_ns);
/* The descendants of the processes; none for a command or with --no-children. */
void source_descendants(const struct source_context *context, struct pid_list *found);
/* Does nothing if there are none. `why` follows a colon, and ends the sentence. */
void source_note_left_out(struct recording *recording, const struct pid_list *pids,
			  const char *why);
