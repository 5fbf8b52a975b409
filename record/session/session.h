/* One source feeding one pipeline, on a thread of its own, which cuts the samples into periods for
 * a keeper. It knows nothing of commands, signals or when to stop. The control thread calls: open,
 * fill `context.pids`, attach, start, stop, join, close. */
#pragma once

#include "core/base/intmap.h"
#include "record/model/worker.h"
#include "record/sinks/keeper.h"
#include "record/sources/source.h"

/* All zeros is closed. It must not move while it is open. */
struct session {
	struct source_context context;
	const struct source_kind *kind;
	void *source;
	uint64_t deadline_ns; /* when --duration is over, or UINT64_MAX; set by session_attach() */
	_Atomic uint64_t sample_count, lost_count;
	/* The thread has handed on the last period, because it was stopped or its source broke
	 * down. */
	atomic_bool is_done;

	/* Private. */
	struct worker worker;
	struct async_view *tasks; /* NULL without --async */
	struct intmap searched_for_tokio;
	struct keeper *keeper;
	int wake_fd;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	_Atomic uint64_t end_ns, snapshot_requested_ns; /* 0 until then */
	uint64_t period_ns, interval_end_ns;
	bool has_result;
	struct error failure;
};

/* Picks the best source that this machine and user allow. `caller` is as in the context. */
bool session_open(struct session *session, const struct record_options *options, pid_t caller,
		  struct error *err);
/* The recording's time, and --delay, run from when this returns. */
bool session_attach(struct session *session, struct error *err);
/* Writes to the eventfd once it `is_done`. */
bool session_start(struct session *session, struct keeper *keeper, int wake_fd, struct error *err);
/* Neither waits. What happens after `end_ns` is left out. */
void session_request_snapshot(struct session *session);
void session_stop(struct session *session, uint64_t end_ns);
/* Lets go of the target. False if the source failed, and the keeper has no last period. */
bool session_join(struct session *session, struct error *err);
void session_close(struct session *session);
