/* What a stop would do to the system call in which a thread is waiting. */
#pragma once

#include "core/base/buffer.h"

#include <sys/types.h>

struct thread_wait {
	bool would_be_cut_short; /* it may have written or read a part, and would return that */
	/* An epoll_wait() with a long timeout, which a stop makes start afresh. 0 for any other. */
	int timeout_ms;
	uint64_t since_ns, switch_count;
};

/* While the thread still runs. `scratch` is overwritten. */
struct thread_wait thread_wait_examine(pid_t tid, struct buffer *scratch);
/* Once the calling thread has stopped it: takes the time that it has waited off its timeout, so
 * that the program's timers are not late. */
void thread_wait_shorten(const struct thread_wait *wait, pid_t tid);
