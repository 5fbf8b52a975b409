/* One source feeding one recording. It knows nothing of commands, signals or when to stop:
 * open, fill `context.pids`, attach, collect every SOURCE_COLLECT_MS, finish, close. */
#pragma once

#include "record/sources/source.h"

/* All zeros is closed. It must not move while it is open. */
struct session {
	struct source_context context;
	const struct source_kind *kind;
	void *source;
};

/* Picks the best source that this machine and user allow. */
bool session_open(struct session *session, const struct record_options *options, struct error *err);
/* The recording's time, and --delay, run from when this returns. */
bool session_attach(struct session *session, struct error *err);
void session_collect(struct session *session);
/* For a source that takes snapshots: the recording so far, borrowed until the next call. */
struct recording *session_snapshot(struct session *session);
/* Leaves out what happens after `end_ns`. The caller frees the recording; NULL on failure. */
struct recording *session_finish(struct session *session, uint64_t end_ns, struct error *err);
void session_close(struct session *session);
