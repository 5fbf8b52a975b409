/* A thread's registers and stack, read from outside and made into a sample. */
#pragma once

#include "core/buffer.h"
#include "core/error.h"
#include "record/arch.h"
#include "record/event.h"

#include <sys/types.h>

/* All zeros is empty. It can be used again and again. */
struct snapshot {
	struct registers registers;

	/* Private. */
	struct buffer stack, before, after;
	uint64_t perf_words[64];
};

enum snapshot_state {
	SNAPSHOT_BLOCKED,
	SNAPSHOT_RUNNING,
	SNAPSHOT_GONE,
	SNAPSHOT_DENIED,
};

/* A blocked thread is not stopped or woken: /proc tells its stack pointer and program counter.
 * Call snapshot_find_blocked(), then snapshot_sample(), and keep the sample only if
 * snapshot_still_blocked(). */
enum snapshot_state snapshot_find_blocked(struct snapshot *snapshot, pid_t pid, pid_t tid);
bool snapshot_still_blocked(struct snapshot *snapshot, pid_t pid, pid_t tid);

/* Copies up to `max_bytes` of the stack that `registers` point at. The sample borrows from the
 * snapshot, and its weight and state are left to the caller. */
struct event_sample snapshot_sample(struct snapshot *snapshot, pid_t tid, size_t max_bytes);
void snapshot_release(struct snapshot *snapshot);

/* False, with the cause and its remedy as a sentence, if we may not look into the process. */
bool snapshot_allowed(pid_t pid, struct error *why_not);
/* False, with the remedy as a sentence, if the process is another user's or otherwise closed. */
bool snapshot_process_is_ours(pid_t pid, struct error *why_not);
/* That remedy alone. */
const char *snapshot_way_to_privilege(void);
