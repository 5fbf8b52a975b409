#include "record/unwind/arch.h"

#include "core/base/memory.h"

#include <elf.h>

/* clang-format off */
enum { AX, DX, CX, BX, SI, DI, BP, SP, R8, R9, R10, R11, R12, R13, R14, R15, IP, NONE = -1 };

/* enum perf_event_x86_regs, whose flags and segment registers we do not ask for. */
static const int8_t perf_order[] = {
	AX, BX, CX, DX, SI, DI, BP, SP, IP, NONE, NONE, NONE, NONE, NONE, NONE, NONE,
	R8, R9, R10, R11, R12, R13, R14, R15,
};

/* struct user_regs_struct */
static const int8_t ptrace_order[] = {
	R15, R14, R13, R12, BP, BX, R11, R10, R9, R8, AX, CX, DX, SI, DI, NONE, IP, NONE, NONE, SP,
	NONE, NONE, NONE, NONE, NONE, NONE, NONE,
};

/* ucontext_t: five words, then struct sigcontext. */
static const uint8_t signal_slots[] = {
	[R8] = 5, [R9] = 6, [R10] = 7, [R11] = 8, [R12] = 9, [R13] = 10, [R14] = 11, [R15] = 12,
	[DI] = 13, [SI] = 14, [BP] = 15, [BX] = 16, [DX] = 17, [AX] = 18, [CX] = 19, [SP] = 20,
	[IP] = 21,
};
/* clang-format on */

#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define STUB_SIZE 16
#define MAX_PROLOGUE_BYTES 64
#define RETURN 0xc3

static uint8_t byte_at(struct span code, size_t offset)
{
	return offset < code.len ? code.ptr[offset] : 0;
}

/* Of an opcode with its ModRM operand. */
static size_t instruction_length(struct span code)
{
	unsigned mode = byte_at(code, 1) >> 6, base = byte_at(code, 1) & 7;
	if (mode == 3)
		return 2;
	size_t length = base == 4 ? 3 : 2;
	if (mode == 0)
		return length + ((base == 4 ? byte_at(code, 2) & 7 : base) == 5 ? 4 : 0);
	return length + (mode == 1 ? 1 : 4);
}

static bool direct_call(struct span before, int64_t *distance)
{
	int32_t operand;
	if (before.len <= sizeof operand ||
	    byte_at(before, before.len - sizeof operand - 1) != 0xe8)
		return false;
	memcpy(&operand, before.ptr + before.len - sizeof operand, sizeof operand);
	*distance = operand;
	return true;
}

/* `call rel32`, or `call *operand` in any of its lengths. */
static bool ends_in_call(struct span before)
{
	for (size_t length = 2; length <= 7 && length <= before.len; length++) {
		struct span code = span_drop(before, before.len - length);
		if (length == 5 && byte_at(code, 0) == 0xe8)
			return true;
		if (byte_at(code, 0) == 0xff && (byte_at(code, 1) >> 3 & 7) == 2 &&
		    instruction_length(code) == length)
			return true;
	}
	return false;
}

/* `mov $15, %rax; syscall` */
static bool is_signal_return(struct span code)
{
	return span_equal(span_take(code, 9), SPAN("\x48\xc7\xc0\x0f\0\0\0\x0f\x05")) ||
	       span_equal(span_take(code, 7), SPAN("\xb8\x0f\0\0\0\x0f\x05"));
}

/* `syscall; test %rax, %rax; jl ERROR; je CHILD; ret` */
static bool is_clone_call(struct span code)
{
	return span_eat(&code, "\x0f\x05\x48\x85\xc0\x7c") &&
	       span_starts(span_drop(code, 1), "\x74\x01\xc3");
}

/* A stub pushes its number and jumps to the head of the table, which pushes once more. mold's
 * stubs leave the number in r11 for the head to push. */
static unsigned plt_pushed(struct span section, size_t offset)
{
	struct span head = section;
	size_t at = span_eat(&head, ENDBR64) ? strlen(ENDBR64) : 0;
	bool is_mold = span_starts(head, "\x41\x53");
	if (is_mold && offset < 2 * STUB_SIZE)
		return offset <= at ? 0 : offset <= at + 2 ? 8 : 16;
	if (span_starts(head, "\xff\x35") && offset < STUB_SIZE)
		return offset <= at ? 8 : 16;

	struct span stub = span_drop(section, offset - offset % STUB_SIZE);
	at = span_starts(stub, ENDBR64) ? strlen(ENDBR64) : 0;
	at += span_starts(span_drop(stub, at), "\xff\x25") ? 6 : 0;
	return byte_at(stub, at) == 0x68 && offset % STUB_SIZE > at ? 8 : 0;
}

/* Pushes and `sub $size, %rsp`, between which compilers put a few moves. */
static uint32_t reserved_bytes(struct span code)
{
	code = span_take(code, MAX_PROLOGUE_BYTES);
	for (; code.len && byte_at(code, 0) != RETURN; code = span_drop(code, 1)) {
		int32_t size = byte_at(code, 3) <= INT8_MAX ? byte_at(code, 3) : 0;
		if (span_starts(code, "\x48\x81\xec") && code.len >= 3 + sizeof size)
			memcpy(&size, code.ptr + 3, sizeof size);
		else if (!span_starts(code, "\x48\x83\xec"))
			continue;
		return size > 0 ? size : 0;
	}
	return 0;
}

/* `push %rbp; mov %rsp, %rbp`, which may be a few instructions apart. */
static enum frame_state frame_state(struct span function, size_t offset)
{
	struct span prologue = span_take(function, MAX_PROLOGUE_BYTES / 2);
	size_t push = span_starts(prologue, ENDBR64) ? strlen(ENDBR64) : 0;
	size_t move = span_find(prologue, "\x48\x89\xe5");
	if (offset <= push || byte_at(function, offset) == RETURN)
		return FP_NOT_SET;
	if (byte_at(prologue, push) != 0x55 || move == SPAN_NONE)
		return FP_UNKNOWN;
	/* After `sub $size, %rsp` or another push, rbp is just a register that points at a
	 * variable. */
	for (size_t at = push + 1; at < move; at++)
		if (byte_at(prologue, at) == 0xec || (byte_at(prologue, at) & 0xf8) == 0x50)
			return FP_UNKNOWN;
	return offset <= move ? FP_PUSHED : FP_SET;
}

const struct arch arch_x86_64 = {
	.name = "x86_64",
	.elf_machine = EM_X86_64,
	.pc = IP,
	.sp = SP,
	.fp = BP,
	.link = IP,
	.callee_saved = 1 << BX | 1 << BP | 1 << R12 | 1 << R13 | 1 << R14 | 1 << R15,
	.address_mask = UINT64_MAX,
	.perf_mask = 0xff01ff,
	.perf_order = perf_order,
	.ptrace_order = ptrace_order,
	.perf_count = COUNT_OF(perf_order),
	.ptrace_count = COUNT_OF(ptrace_order),
	.ends_in_call = ends_in_call,
	.direct_call = direct_call,
	.is_signal_return = is_signal_return,
	.is_clone_call = is_clone_call,
	.plt_pushed = plt_pushed,
	.reserved_bytes = reserved_bytes,
	.frame_state = frame_state,
	.signal_slots = signal_slots,
};
