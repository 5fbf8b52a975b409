/* The kernel's copy of a stack ends at the first page that is not mapped, and a large local buffer
 * that is partly unused leaves such pages between a function and its callers. Reading them from
 * outside maps the kernel's shared page of zeros there, and from then on the copies are whole. That
 * takes none of the program's memory and changes nothing that it can read.
 *
 * All of this is done where it is allowed, and silently left undone elsewhere. */
#pragma once

#include "core/base/buffer.h"
#include "record/model/worker.h"
#include "record/sources/held_files.h"
#include "record/sources/perf/perf_rings.h"

#include <sys/types.h>

/* Maps the pages of a thread's stack between two runtime addresses. */
void stack_pages_map(pid_t tid, uint64_t start, uint64_t end);

/* A short-lived program is gone before its samples are unwound. So a thread waits for each exec,
 * and maps the top of the new stack while the loader is still at work. It also holds the
 * programs' files.
 *
 * All zeros is "not started". It must not move while it runs. */
struct exec_listener {
	struct perf_rings rings;
	ARRAY(int) fds; /* the one that stops the thread, and then the counters */
	struct buffer text;
	struct held_files *files; /* borrowed */
	struct worker worker;
};

/* Follows a child that has yet to exec, and all its descendants. */
void exec_listener_start(struct exec_listener *listener, const struct perf_placements *placements,
			 pid_t pid, struct held_files *files);
void exec_listener_release(struct exec_listener *listener);
