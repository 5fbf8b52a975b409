/* What differs between processors when a stopped thread is steered. */
#pragma once

#include "core/base/buffer.h"
#include "record/sources/inject/call_filter.h"

#include <sys/user.h>

struct thread_registers {
	struct user_regs_struct all;
};

/* Both fail for a 32-bit thread. */
bool thread_registers_get(struct thread_registers *registers, pid_t tid);
bool thread_registers_set(const struct thread_registers *registers, pid_t tid);

uint64_t thread_registers_pc(const struct thread_registers *registers);
uint64_t thread_registers_sp(const struct thread_registers *registers);
void thread_registers_set_pc(struct thread_registers *registers, uint64_t pc);
/* Whether three words of a stack are a program counter and its neighbours in a signal's frame.
 * Never where a patch is one instruction, since it cannot matter there. */
bool thread_registers_is_saved_pc(const uint64_t words[3]);

/* The errand is code that makes the system call in the registers, and then, all by itself, takes
 * the thread back to where it was. What it needs for that is in a frame on the stack. */
struct span thread_registers_errand(void);
/* Makes the frame, and returns where it goes; 0 if the thread has state that it cannot hold. */
uint64_t thread_registers_frame(const struct thread_registers *registers, pid_t tid,
				bool is_in_call, uint64_t signal_mask, struct buffer *frame);
void thread_registers_load_call(struct thread_registers *registers, uint64_t errand_addr,
				uint64_t frame_addr, const struct system_call *call);
int64_t thread_registers_result(const struct thread_registers *registers);
