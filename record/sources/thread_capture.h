/* A thread's registers and stack, read from outside and made into a sample. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"
#include "record/process/event.h"
#include "record/unwind/arch.h"

#include <sys/types.h>

/* All zeros is empty. It can be used again and again. */
struct thread_capture {
	struct registers registers;

	/* Private. */
	struct buffer stack, before, after;
	uint64_t perf_words[64];
};

enum thread_capture_state {
	CAPTURE_BLOCKED,
	CAPTURE_RUNNING,
	CAPTURE_GONE,
	CAPTURE_DENIED,
};

/* A blocked thread is not stopped or woken: /proc tells its stack pointer and program counter.
 * Call thread_capture_find_blocked(), then thread_capture_sample(), and keep the sample only if
 * thread_capture_still_blocked(). */
enum thread_capture_state thread_capture_find_blocked(struct thread_capture *capture, pid_t pid,
						      pid_t tid);
bool thread_capture_still_blocked(struct thread_capture *capture, pid_t pid, pid_t tid);

/* Copies up to `max_bytes` of the stack that `registers` point at. The sample borrows from the
 * capture, and its weight and state are left to the caller. */
struct event_sample thread_capture_sample(struct thread_capture *capture, pid_t tid,
					  size_t max_bytes);
void thread_capture_release(struct thread_capture *capture);
/* Returns how many bytes it got, up to the first page that is not there. */
size_t thread_capture_read(pid_t tid, uint64_t runtime_addr, void *into, size_t size);

/* False, with the cause and its remedy as a sentence, if we may not look into the process. */
bool thread_capture_allowed(pid_t pid, struct error *why_not);
/* False, with the remedy as a sentence, if the process is another user's or otherwise closed. */
bool thread_capture_process_is_ours(pid_t pid, struct error *why_not);
/* That remedy alone. */
const char *thread_capture_way_to_privilege(void);
