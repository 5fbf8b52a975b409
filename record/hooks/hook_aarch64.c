#include "record/hooks/hook.h"

#define WORD 4u
#define BRANCH 0x14000000u
#define BRANCH_AND_LINK 0x94000000u
#define BRANCH_TO_X16 0xd61f0200u
#define ADR 0x10000000u
#define LOAD_LITERAL 0x58000000u
#define PACIASP 0xd503233fu
#define PACIBSP 0xd503237fu
#define PAC_TO_AUT 0x80u
#define MOVE_WIDE_KEEPING 0xf2800000u
#define MOVE_WIDE 0xd2800000u

struct assembler {
	struct hook *hook;
	uint32_t at;
	bool failed;
};

static void emit(struct assembler *out, uint32_t word)
{
	__builtin_memcpy(out->hook->code + out->at, &word, WORD);
	out->at += WORD;
}

static uint32_t branch(struct assembler *out, uint32_t opcode, uint64_t from, uint64_t to)
{
	int64_t words = (int64_t)(to - from) / (int64_t)WORD;
	out->failed |= words < -(1 << 25) || words >= 1 << 25;
	return opcode | ((uint32_t)words & 0x3ffffff);
}

static void emit_branch(struct assembler *out, uint32_t opcode, uint64_t target)
{
	emit(out, branch(out, opcode, out->hook->self + out->at, target));
}

/* For adr and ldr, with a place in the hook. */
static void emit_relative(struct assembler *out, uint32_t opcode, uint32_t offset, uint32_t reg)
{
	emit(out, opcode | ((offset - out->at) / WORD & 0x7ffff) << 5 | reg);
}

static void emit_constant(struct assembler *out, uint32_t reg, uint64_t value)
{
	for (uint32_t part = 0; part < 4; part++)
		emit(out, (part ? MOVE_WIDE_KEEPING : MOVE_WIDE) | part << 21 |
				  (uint32_t)(value >> 16 * part & 0xffff) << 5 | reg);
}

static uint64_t signed_field(uint32_t word, unsigned shift, unsigned bits)
{
	uint64_t sign = UINT64_C(1) << (bits - 1);
	return ((word >> shift & (2 * sign - 1)) ^ sign) - sign;
}

/* The condition now skips the way back to the function, to a branch with a longer reach. */
static void emit_conditional(struct assembler *out, uint32_t word, uint64_t addr, unsigned bits)
{
	emit(out, (word & ~(((1u << bits) - 1) << 5)) | 2 << 5);
	emit_branch(out, BRANCH, addr + WORD);
	emit_branch(out, BRANCH, addr + WORD * signed_field(word, 5, bits));
}

static void emit_moved(struct assembler *out, uint32_t word, uint64_t addr)
{
	if ((word & 0x7c000000) == BRANCH) {
		emit_branch(out, word & BRANCH_AND_LINK, addr + WORD * signed_field(word, 0, 26));
	} else if ((word & 0x7e000000) == 0x34000000 || (word & 0xff000000) == 0x54000000) {
		emit_conditional(out, word, addr, 19); /* cbz, cbnz, b.cond */
	} else if ((word & 0x7e000000) == 0x36000000) {
		emit_conditional(out, word, addr, 14); /* tbz, tbnz */
	} else if ((word & 0x1f000000) == ADR) {
		uint64_t distance = signed_field(word, 5, 19) << 2 | (word >> 29 & 3);
		emit_constant(out, word & 31,
			      word >> 31 ? (addr & ~UINT64_C(0xfff)) + (distance << 12)
					 : addr + distance);
	} else if ((word & 0xbf000000) ==
		   0x18000000) { /* ldr of a literal, into a general register */
		emit_constant(out, word & 31, addr + WORD * signed_field(word, 5, 19));
		emit(out, 0xb9400000 | (word & 0x40000000) | (word & 31) << 5 | (word & 31));
	} else {
		/* Any other literal, or somebody else's breakpoint. */
		out->failed |=
			(word & 0x3b000000) == 0x18000000 || (word & 0xffe0001f) == 0xd4200000;
		emit(out, word);
	}
	emit_branch(out, BRANCH, addr + WORD);
}

bool hook_build_aarch64(struct hook *hook, const struct hook_request *request, bool is_general)
{
	/* An indirect call may have to land on bti or paciasp, so those stay. */
	uint32_t first, word;
	if (request->function->size < WORD)
		return false;
	__builtin_memcpy(&first, request->code, WORD);
	bool signs = first == PACIASP || first == PACIBSP;
	size_t start = signs || (first & 0xffffff3f) == 0xd503241f ? WORD : 0;
	if (request->function->size < start + WORD)
		return false;
	__builtin_memcpy(&word, request->code + start, WORD);
	hook->patch_addr = request->function->elf_vaddr + request->bias + start;

	struct assembler out = {hook};
	if (signs)
		emit(&out, first | PAC_TO_AUT);
	emit_relative(&out, ADR, 0, is_general ? 17 : 5);
	emit_relative(&out, LOAD_LITERAL, offsetof(struct hook, handler), 16);
	emit(&out, BRANCH_TO_X16);

	hook->original = hook->self + out.at;
	if (signs)
		emit(&out, first);
	emit_moved(&out, word, hook->patch_addr);

	uint32_t patch = branch(&out, BRANCH, hook->patch_addr, hook->self);
	hook->patch_size = WORD;
	__builtin_memcpy(hook->patch, &patch, WORD);
	__builtin_memcpy(hook->replaced, &word, WORD);
	return !out.failed;
}
