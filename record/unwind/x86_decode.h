/* Takes an x86-64 instruction apart, as far as finding its length and its operands needs. */
#pragma once

#include "core/base/span.h"

/* Added to an opcode that follows 0F, or any longer escape. */
#define X86_TWO_BYTES 0x100
#define X86_LONGER 0x200

struct x86_instruction {
	unsigned length, opcode;
	bool is_wide;	    /* REX.W */
	unsigned in_opcode; /* the register in the opcode's low bits */
	unsigned reg, rm;   /* of ModRM. With memory, `rm` is the base, or X86_NO_BASE */
	bool has_modrm, is_memory;
	int64_t displacement, immediate;
};

/* The address has an index, or is relative to the instruction. */
#define X86_NO_BASE 16

/* False if the code ends within it. */
bool x86_decode(struct span code, struct x86_instruction *instruction);
