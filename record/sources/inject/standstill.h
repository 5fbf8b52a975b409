/* Stops every thread of a process for a moment, so that its code can be changed. The kernel lets
 * them go if we die, so the work must leave the process sound after each of its steps. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/memory.h"
#include "record/sources/ptrace/tracer.h"

struct stopped_thread {
	struct hold hold;
	enum hold_state state;
};

struct standstill {
	pid_t pid;
	ARRAY(struct stopped_thread) threads; /* at least one; during the work, all are stopped */
	struct buffer maps;		      /* as they were when it stopped */
	int memory_fd;
};

enum standstill_outcome {
	STANDSTILL_DONE,
	STANDSTILL_FAILED,
	STANDSTILL_AGAIN, /* a bad moment; the error is used if there is never a better one */
};

struct standstill_request {
	pid_t pid;
	bool is_our_child;
	bool after_exec; /* the process has one thread, and is to stop before its next program
			    starts */
	/* Runs on a thread of its own, which is the tracer. Errors continue "cannot ...: ". */
	enum standstill_outcome (*work)(void *context, struct standstill *standstill,
					struct error *err);
	void *context;
};

bool standstill_run(const struct standstill_request *request, struct error *err);

/* The same in two steps. With `after_exec`, the process may go on to exec once the first returns.
 */
struct standstill_job *standstill_start(const struct standstill_request *request);
bool standstill_finish(struct standstill_job *job, struct error *err);
/* Instead of finishing: no longer waits for the exec. */
void standstill_abandon(struct standstill_job *job);

/* Memory need not be writable. */
bool standstill_read(const struct standstill *standstill, uint64_t runtime_addr, void *into,
		     size_t size);
bool standstill_write(const struct standstill *standstill, uint64_t runtime_addr, const void *bytes,
		      size_t size);
