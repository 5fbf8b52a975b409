/* What differs between processors, one constant table each. All are compiled everywhere, so that
 * a recording from a device unwinds on a laptop. */
#pragma once

#include "core/base/span.h"

#define ARCH_MAX_REGISTERS 33
/* No architecture's NT_PRSTATUS register set is longer. */
#define ARCH_MAX_PTRACE_WORDS 34

/* Indexed by DWARF register number. All zeros is "none known". */
struct registers {
	uint64_t known; /* bit N stands for value[N] */
	uint64_t value[ARCH_MAX_REGISTERS];
};

/* How far a function has got with its frame pointer. */
enum frame_state {
	FP_UNKNOWN, /* it does not start like a function that keeps one */
	FP_NOT_SET, /* the stack is as the call left it */
	FP_PUSHED,  /* the caller's is on top of the stack */
	FP_SET,
};

struct arch {
	const char *name; /* as uname and perf.data spell it */
	unsigned elf_machine;
	/* DWARF numbers, of which `pc` is the highest. `link` holds the return address on entry, or
	 * is `pc` if the stack does. */
	uint8_t pc, sp, fp, link;
	uint64_t callee_saved; /* a bit per DWARF number */
	uint64_t address_mask; /* clears the signature from a return address */

	/* For perf_event_attr.sample_regs_user: the registers that unwinding can use. */
	uint64_t perf_mask;
	/* The DWARF number for each of perf's registers and each word of NT_PRSTATUS, or -1. */
	const int8_t *perf_order, *ptrace_order;
	size_t perf_count, ptrace_count;

	/* For code without unwind tables. `code` runs from the address in question onwards. */

	/* Whether the bytes that end at a supposed return address are a call. */
	bool (*ends_in_call)(struct span before);
	/* If that call is direct, how far its target lies from the return address. */
	bool (*direct_call)(struct span before, int64_t *distance);
	/* Whether this is the kernel's or the C library's return from a signal handler. */
	bool (*is_signal_return)(struct span code);
	/* Whether this is the system call in glibc's clone() and the few instructions that tell
	 * parent from child, for which it has no tables on purpose. NULL if it has them. */
	bool (*is_clone_call)(struct span code);
	/* How many bytes a stub of the PLT has pushed, at `offset` in its section. */
	unsigned (*plt_pushed)(struct span section, size_t offset);
	/* The bytes that a prologue reserves for variables, read from just after it sets `fp`. */
	uint32_t (*reserved_bytes)(struct span code);
	/* At `offset` in a function, judging by its prologue. */
	enum frame_state (*frame_state)(struct span function, size_t offset);
	/* Where a signal frame keeps each register, in words from `sp`, by DWARF number. */
	const uint8_t *signal_slots;
};

extern const struct arch arch_x86_64, arch_aarch64;

/* Each gives NULL for a processor that we cannot unwind. */
const struct arch *arch_native(void);
const struct arch *arch_by_name(struct span name);

static inline void registers_set(struct registers *registers, unsigned number, uint64_t value)
{
	registers->value[number] = value;
	registers->known |= UINT64_C(1) << number;
}

static inline bool registers_has(const struct registers *registers, unsigned number)
{
	return number < ARCH_MAX_REGISTERS && (registers->known >> number & 1);
}

/* From a sample's words, one for each bit of `mask`. They need not be aligned. */
void registers_from_perf(struct registers *registers, const struct arch *arch, uint64_t mask,
			 const void *words);
/* From what PTRACE_GETREGSET gave for NT_PRSTATUS. False if `size` is not this architecture's,
 * as for a 32-bit process. */
bool registers_from_ptrace(struct registers *registers, const struct arch *arch, const void *words,
			   size_t size);
