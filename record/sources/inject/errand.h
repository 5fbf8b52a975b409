/* Borrows a thread of a stopped process to make system calls for us. It runs none of the program's
 * code, so it needs none of its locks. If we die at any moment, the thread finishes the call that
 * it has and finds its own way back. */
#pragma once

#include "record/sources/inject/standstill.h"
#include "record/sources/inject/thread_registers.h"

struct errand {
	pid_t tid;

	/* Private. */
	const struct standstill *standstill;
	struct thread_registers registers;
	uint64_t signal_mask, code_addr, frame_addr;
	struct buffer under_code, under_frame;
	bool has_left;
};

/* Unless it is STANDSTILL_DONE, there is nothing to end. */
enum standstill_outcome errand_begin(struct errand *errand, const struct standstill *standstill,
				     struct error *err);
/* The call's result; or -1, with the cause. */
int64_t errand_call(struct errand *errand, struct system_call call, struct error *err);
/* Puts a short text where calls can point to it, until the end. 0 if it is too long. */
uint64_t errand_text(struct errand *errand, const char *text);
/* Leaves the thread stopped as it was found. */
void errand_end(struct errand *errand);
