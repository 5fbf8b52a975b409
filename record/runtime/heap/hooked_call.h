/* A call of a hooked function, as the general handler saves it on the stack. */
#pragma once

#include "record/hooks/hook.h"
#include "record/runtime/channel.h"

/* `hook` is replaced by the address to go on at, or by 0 to return to the caller. */
#if defined(__aarch64__)
struct hooked_call {
	union {
		uint64_t arguments[17], result;
	};
	uint64_t hook, x18;
	uint64_t kept[11]; /* x19 to x29 */
	uint64_t return_addr, unused;
};
#else
struct hooked_call {
	uint64_t arguments[6], r10, result;
	uint64_t rbx, kept[4]; /* r12 to r15 */
	uint64_t hook, r11, rbp, return_addr;
};
#endif

/* The caller's, once it has been returned to. */
static inline uintptr_t hooked_call_sp(const struct hooked_call *call)
{
	return (uintptr_t)(call + 1);
}

/* The registers of the caller, in perf's order, as if it stood in its call instruction. Stacks
 * therefore have no frame of ours, which no unwinder could find in a process that we entered. */
static inline void hooked_call_registers(const struct hooked_call *call, struct channel_stack *into)
{
#if defined(__aarch64__)
	into->register_mask = UINT64_C(0x3fff) << 19;
	__builtin_memcpy(into->registers, call->kept, sizeof call->kept);
	into->registers[11] = call->return_addr;
	into->registers[12] = hooked_call_sp(call);
	into->registers[13] = call->return_addr - 1;
#else
	into->register_mask = 1u << 1 | 7u << 6 | 15u << 20;
	into->registers[0] = call->rbx;
	into->registers[1] = call->rbp;
	into->registers[2] = hooked_call_sp(call);
	into->registers[3] = call->return_addr - 1;
	__builtin_memcpy(into->registers + 4, call->kept, sizeof call->kept);
#endif
}
