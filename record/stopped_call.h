/* The system call that a thread was leaving when the calling thread stopped it. Each processor has
 * its own way to tell, and to have the call made again. */
#pragma once

#include "core/span.h"

#include <sys/types.h>

#define NUMBER_UNKNOWN (-1)

struct stopped_call {
	long number;	 /* or NUMBER_UNKNOWN, if it must be left alone */
	bool is_foreign; /* a 32-bit program's: `number` and `arguments` mean something else */
	uint64_t arguments[4];
	long result;
};

/* False if the thread was in its own code. */
bool stopped_call_read(pid_t tid, struct stopped_call *call);

#define CALL_FILE_BYTES 32

/* The start of the name of the file that the first argument stands for, which is put in `name`.
 * Empty if that is no open descriptor. */
struct span stopped_call_file(pid_t tid, const struct stopped_call *call,
			      char name[CALL_FILE_BYTES]);

enum call_restart {
	RESTART_ALWAYS,
	RESTART_UNLESS_HANDLED, /* if a signal handler is about to run, the result stands */
};

/* One write to the registers, which holds even if we die straight afterwards. */
void stopped_call_restart(pid_t tid, const struct stopped_call *call, enum call_restart when);

/* The calls that are always NUMBER_UNKNOWN here although a stop can break them, or NULL. */
extern const char *const stopped_call_exceptions;
