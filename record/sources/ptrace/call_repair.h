/* A stop interrupts a system call as a signal would. Most calls start again by themselves; this
 * deals with those that do not. Each repair is one write to a register, which the kernel acts on
 * even if we die straight afterwards. The thread must be stopped by the calling thread. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

enum call_fate {
	CALL_NONE, /* the thread was in its own code */
	CALL_UNHARMED,
	CALL_RESTARTED, /* it was waiting, and its timeout starts afresh */
	CALL_REDONE,	/* it starts from the beginning, and must then be left to finish */
	/* A blocking write, or a read that waits for all, returns early. What it wrote cannot be
	 * taken back, and to finish it for the program would corrupt its data if we died meanwhile.
	 */
	CALL_CUT_SHORT,
};

enum call_fate call_repair(pid_t tid);

/* False on a processor where call_repair() can do nothing. */
extern const bool call_repair_works;
