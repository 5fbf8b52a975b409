/* A thread can have one tracer, so `strace -p` fails if it comes while we hold the thread. This
 * spots such a program as it starts, so that we can keep out of its way. One thread at a time. */
#pragma once

#include "core/base/buffer.h"

#include <sys/types.h>

/* All zeros is empty. */
struct debuggers {
	/* Private. */
	struct {
		pid_t pid;
		uint64_t born_ns;
	} newest[4];
	size_t count;
	struct buffer text;
};

/* Tells of a new process anywhere on the machine. It may have yet to exec. */
void debuggers_notice(struct debuggers *debuggers, pid_t pid, uint64_t now_ns);
/* For each one that has become a debugger, calls `visit` with each number in its arguments. */
void debuggers_find(struct debuggers *debuggers, uint64_t now_ns,
		    void (*visit)(void *context, pid_t debugger, pid_t named), void *context);
void debuggers_release(struct debuggers *debuggers);
