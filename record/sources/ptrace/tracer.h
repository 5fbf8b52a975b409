/* Stops a thread for a moment with ptrace. The thread is attached for that moment only, so its
 * signals and job control work as ever, and the kernel lets it go if we die.
 * Except where noted, all calls for one hold must come from one thread, which gets SIGCHLD when
 * there is something to poll for. */
#pragma once

#include "core/base/error.h"
#include "record/sources/ptrace/call_repair.h"
#include "record/sources/ptrace/exec_repair.h"
#include "record/unwind/arch.h"

#include <sys/types.h>

struct hold {
	pid_t pid, tid;
	bool is_our_child; /* the process's exit status is not ours to take */
	/* Set once it has stopped. */
	enum call_fate call;
	enum exec_fate exec;

	/* Private. */
	int signal;
	bool is_our_stop;
	unsigned escort_stops;
	struct exec_call exec_call;
};

enum hold_state {
	HOLD_PENDING,
	HOLD_STOPPED, /* call tracer_release() soon */
	HOLD_GONE,
};

/* False, with the cause and its remedy as a sentence, if threads of the process cannot be held. */
bool tracer_allowed(pid_t pid, struct error *why_not);

/* Asks the thread to stop. Returns 0 or errno. It waits while the process is in an exec. */
int tracer_hold(struct hold *hold);
enum hold_state tracer_poll(struct hold *hold);
/* An exec waits for its dead siblings to be collected, and tracer_hold() for the exec. So another
 * of our threads must call this now and then for each pending hold. */
void tracer_collect_if_dead(const struct hold *hold);

/* False for a thread that we cannot unwind, such as a 32-bit one, or with ESRCH if it is gone. */
bool tracer_registers(const struct hold *hold, struct registers *registers);
/* The runtime address of its thread-local data; 0 if unknown. */
uint64_t tracer_thread_pointer(const struct hold *hold);
/* False if that is not the end of it: go on polling. */
bool tracer_release(struct hold *hold);
