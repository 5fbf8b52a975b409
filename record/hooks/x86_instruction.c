#include "record/hooks/x86_instruction.h"

#define MAX_INSTRUCTION_BYTES 15

/* What follows each opcode:
 *   .  nothing          m  ModRM            x  no such opcode     p  it is a prefix
 *   b  a byte           B  ModRM and a byte                       w  two bytes
 *   z  two or four      Z  ModRM and those  v  two, four or eight e  three bytes
 *   o  an address       f  ModRM, and with /0 and /1 an immediate
 *   j  a short distance J  a long one       *  an escape to another map */
static const char first_map[] = "mmmmbzxxmmmmbzx*"
				"mmmmbzxxmmmmbzxx"
				"mmmmbzpxmmmmbzpx"
				"mmmmbzpxmmmmbzpx"
				"pppppppppppppppp"
				"................"
				"xx*mppppzZbB...."
				"jjjjjjjjjjjjjjjj"
				"BZxBmmmmmmmmmmmm"
				"..........x....."
				"oooo....bz......"
				"bbbbbbbbvvvvvvvv"
				"BBw.**BZe.w..bx."
				"mmmmxxx.mmmmmmmm"
				"jjjjbbbbJJxj...."
				"p.pp..ff......mm";

static const char second_map[] = "mmmmx.....x.xm.B"
				 "mmmmmmmmmmmmmmmm"
				 "mmmmxxxxmmmmmmmm"
				 "......x.*x*xxxxx"
				 "mmmmmmmmmmmmmmmm"
				 "mmmmmmmmmmmmmmmm"
				 "mmmmmmmmmmmmmmmm"
				 "BBBBmmm.mmmmmmmm"
				 "JJJJJJJJJJJJJJJJ"
				 "mmmmmmmmmmmmmmmm"
				 "...mBmxx...mBmmm"
				 "mmmmmmmmmmBmmmmm"
				 "mmBmBBBm........"
				 "mmmmmmmmmmmmmmmm"
				 "mmmmmmmmmmmmmmmm"
				 "mmmmmmmmmmmmmmmm";

struct decoder {
	const uint8_t *code;
	size_t size, at;
	bool short_operand, short_address, wide;
	unsigned map, opcode, extension;
};

/* Past the end there are zeros, and the size tells afterwards. */
static unsigned next_byte(struct decoder *decoder)
{
	size_t at = decoder->at++;
	return at < decoder->size ? decoder->code[at] : 0;
}

static char read_opcode(struct decoder *decoder)
{
	unsigned byte;
	while (first_map[byte = next_byte(decoder)] == 'p') {
		decoder->short_operand |= byte == 0x66;
		decoder->short_address |= byte == 0x67;
		decoder->wide = (byte & 0xf8) == 0x48;
	}
	decoder->opcode = byte;
	if (first_map[byte] != '*')
		return first_map[byte];

	decoder->opcode = next_byte(decoder);
	if (byte == 0x0f) {
		decoder->map = decoder->opcode == 0x38 ? 2 : decoder->opcode == 0x3a ? 3 : 1;
	} else { /* VEX of two or three bytes, or EVEX */
		decoder->map = byte == 0xc5 ? 1 : decoder->opcode & 7;
		decoder->at += byte == 0xc5 ? 0 : byte == 0xc4 ? 1 : 2;
	}
	if (byte != 0x0f || decoder->map != 1)
		decoder->opcode = next_byte(decoder);
	return (char)(decoder->map == 1	  ? second_map[decoder->opcode]
		      : decoder->map == 3 ? 'B'
					  : 'm');
}

static void read_distance(struct decoder *decoder, struct x86_instruction *instruction,
			  bool is_long)
{
	instruction->distance_at = (uint8_t)decoder->at;
	uint32_t bits = next_byte(decoder);
	for (unsigned shift = 8; is_long && shift < 32; shift += 8)
		bits |= next_byte(decoder) << shift;
	instruction->distance = is_long ? (int32_t)bits : (int32_t)(bits ^ 0x80) - 0x80;
}

static void read_modrm(struct decoder *decoder, struct x86_instruction *instruction)
{
	unsigned modrm = next_byte(decoder), mode = modrm >> 6, base = modrm & 7;
	decoder->extension = modrm >> 3 & 7;
	if (mode == 0 && base == 5) {
		read_distance(decoder, instruction, true);
	} else if (mode != 3) {
		bool lacks_base = base == 4 && (next_byte(decoder) & 7) == 5 && mode == 0;
		decoder->at += mode == 1 ? 1 : mode == 2 || lacks_base ? 4 : 0;
	}
}

static size_t immediate_bytes(const struct decoder *decoder, char form)
{
	size_t operand = decoder->short_operand && !decoder->wide ? 2 : 4;
	switch (form) {
	case 'b':
	case 'B':
		return 1;
	case 'w':
		return 2;
	case 'e':
		return 3;
	case 'z':
	case 'Z':
		return operand;
	case 'v':
		return decoder->wide ? 8 : operand;
	case 'o':
		return decoder->short_address ? 4 : 8;
	case 'f':
		return decoder->extension > 1 ? 0 : decoder->opcode & 1 ? operand : 1;
	default:
		return 0;
	}
}

static enum x86_kind kind_of(const struct decoder *decoder, bool is_direct)
{
	unsigned opcode = decoder->opcode;
	if (decoder->map)
		return is_direct			     ? X86_BRANCH
		       : decoder->map == 1 && opcode == 0x1f ? X86_PADDING
							     : X86_PLAIN;
	if (opcode == 0xe8 || (opcode == 0xff && decoder->extension == 2))
		return X86_CALL;
	if (opcode == 0xe9 || opcode == 0xeb || (opcode == 0xff && decoder->extension == 4))
		return X86_JUMP;
	if (is_direct)
		return opcode >= 0xe0 ? X86_COUNTED_LOOP : X86_BRANCH;
	if (opcode == 0xc2 || opcode == 0xc3)
		return X86_RETURN;
	return opcode == 0x90 || opcode == 0xcc ? X86_PADDING : X86_PLAIN;
}

bool x86_instruction_decode(struct x86_instruction *instruction, const uint8_t *code, size_t size)
{
	struct decoder decoder = {code, size};
	char form = read_opcode(&decoder);
	*instruction = (struct x86_instruction){.is_direct = form == 'j' || form == 'J'};
	if (instruction->is_direct)
		read_distance(&decoder, instruction, form == 'J');
	else if (form == 'm' || form == 'B' || form == 'Z' || form == 'f')
		read_modrm(&decoder, instruction);
	decoder.at += immediate_bytes(&decoder, form);
	instruction->kind = kind_of(&decoder, instruction->is_direct);
	instruction->condition = decoder.opcode & 15;
	instruction->size = (uint8_t)decoder.at;
	return form != 'x' && form != '*' && decoder.at <= size &&
	       decoder.at <= MAX_INSTRUCTION_BYTES;
}
