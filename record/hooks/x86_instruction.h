/* Just enough of x86-64 to step over an instruction, and to move it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum x86_kind {
	X86_PLAIN,
	X86_PADDING, /* nop or int3 */
	X86_CALL,
	X86_JUMP,
	X86_BRANCH,	  /* jcc */
	X86_COUNTED_LOOP, /* loop and jrcxz, which have no long form */
	X86_RETURN,
};

struct x86_instruction {
	enum x86_kind kind;
	uint8_t size;
	uint8_t condition; /* of an X86_BRANCH */
	/* Where it holds a distance from its end, to jump to or to address memory; 0 if nowhere. */
	uint8_t distance_at;
	bool is_direct; /* the distance is a jump's or a call's own */
	int32_t distance;
};

/* False if the bytes are too few, or no instruction. */
bool x86_instruction_decode(struct x86_instruction *instruction, const uint8_t *code, size_t size);
