#include "record/unwind/arch.h"

#include "core/base/memory.h"

#include <elf.h>

/* clang-format off */
enum { FP = 29, LR, SP, PC, NONE = -1 };

/* perf and ptrace both have x0 to x30, sp and pc; ptrace adds the flags. */
static const int8_t order[] = {
	0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25,
	26, 27, 28, FP, LR, SP, PC, NONE,
};

/* siginfo_t is 16 words, struct ucontext has 22 before its struct sigcontext, and that starts
 * with the address of the fault. */
static const uint8_t signal_slots[] = {
	39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61,
	62, 63, 64, 65, 66, 67, 68, 69, 70, 71,
};
/* clang-format on */

#define INSTRUCTION_SIZE 4
#define MAX_PROLOGUE_INSTRUCTIONS 16
#define STUB_HEAD_SIZE 32
#define RET 0xd65f03c0
#define PUSH_X16_X30 0xa9bf7bf0

static uint32_t instruction_at(struct span code, size_t offset)
{
	uint32_t instruction = 0;
	if (span_drop(code, offset).len >= sizeof instruction)
		memcpy(&instruction, code.ptr + offset, sizeof instruction);
	return instruction;
}

static bool direct_call(struct span before, int64_t *distance)
{
	uint32_t last = instruction_at(before, before.len - INSTRUCTION_SIZE);
	int64_t instructions = (int64_t)(last & 0x1ffffff) - (last & 0x2000000);
	*distance = (instructions - 1) * INSTRUCTION_SIZE;
	return (last & 0xfc000000) == 0x94000000;
}

/* `bl`, `blr`, or `blr` with authentication. */
static bool ends_in_call(struct span before)
{
	uint32_t last = instruction_at(before, before.len - INSTRUCTION_SIZE);
	return (last & 0xfc000000) == 0x94000000 || (last & 0xfefff000) == 0xd63f0000;
}

/* `mov x8, #139; svc #0` */
static bool is_signal_return(struct span code)
{
	return instruction_at(code, 0) == 0xd2801168 &&
	       instruction_at(code, INSTRUCTION_SIZE) == 0xd4000001;
}

/* Only the head of the table pushes, perhaps after a `bti`. */
static unsigned plt_pushed(struct span section, size_t offset)
{
	for (size_t at = 0; at < offset && offset < STUB_HEAD_SIZE; at += INSTRUCTION_SIZE)
		if (instruction_at(section, at) == PUSH_X16_X30)
			return 16;
	return 0;
}

/* `sub sp, sp, #size`, twice for a large frame. */
static uint32_t reserved_bytes(struct span code)
{
	uint32_t total = 0;
	for (size_t i = 0; i < MAX_PROLOGUE_INSTRUCTIONS; i++) {
		uint32_t instruction = instruction_at(code, i * INSTRUCTION_SIZE);
		if (instruction == RET)
			break;
		if ((instruction & 0xff8003ff) == 0xd10003ff)
			total += (instruction >> 10 & 0xfff) << (instruction >> 22 & 1 ? 12 : 0);
	}
	return total;
}

/* `add x29, sp, #offset` sets the frame. Until then, and in a leaf, x30 has the caller. */
static enum frame_state frame_state(struct span function, size_t offset)
{
	if (instruction_at(function, offset) == RET)
		return FP_NOT_SET;
	for (size_t i = 0; i < 4 * MAX_PROLOGUE_INSTRUCTIONS; i++) {
		size_t at = i * INSTRUCTION_SIZE;
		if (at >= offset)
			return FP_NOT_SET;
		if ((instruction_at(function, at) & 0xffc003ff) == 0x910003fd)
			return FP_SET;
		if (ends_in_call(span_take(function, at + INSTRUCTION_SIZE)))
			break;
	}
	return FP_UNKNOWN;
}

const struct arch arch_aarch64 = {
	.name = "aarch64",
	.elf_machine = EM_AARCH64,
	.pc = PC,
	.sp = SP,
	.fp = FP,
	.link = LR,
	.callee_saved = ((UINT64_C(1) << (FP + 1)) - 1) & ~((UINT64_C(1) << 19) - 1),
	.address_mask = (UINT64_C(1) << 48) - 1,
	.perf_mask = (UINT64_C(1) << (PC + 1)) - 1,
	.perf_order = order,
	.ptrace_order = order,
	.perf_count = PC + 1,
	.ptrace_count = COUNT_OF(order),
	.ends_in_call = ends_in_call,
	.direct_call = direct_call,
	.is_signal_return = is_signal_return,
	.plt_pushed = plt_pushed,
	.reserved_bytes = reserved_bytes,
	.frame_state = frame_state,
	.signal_slots = signal_slots,
};
