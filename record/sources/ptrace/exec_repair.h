/* The kernel withholds set-user-ID, set-group-ID and file capabilities from a program that starts
 * while it is traced, and a thread can enter execve() just as we attach. Such a program is made to
 * execute itself again, untraced, in place of its first system call. The thread must be stopped by
 * the calling thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum exec_fate {
	EXEC_UNHARMED,
	EXEC_TO_REDO,
	EXEC_BEYOND_REPAIR, /* it may lack its privileges: we cannot read it, or find it again */
};

/* Runtime addresses of the arguments of execve(). */
struct exec_call {
	uint64_t path, arguments, environment;
};

/* At the stop that reports an exec. */
enum exec_fate exec_repair_examine(pid_t pid, uint64_t sp, struct exec_call *call);
/* At the stop on the way into a system call. Detach next. */
bool exec_repair_redo(pid_t pid, const struct exec_call *call);
