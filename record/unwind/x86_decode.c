#include "record/unwind/x86_decode.h"

#define LONGEST_BYTES 15

/* What follows each opcode: m is ModRM; b, w, z and d are immediates of 1, 2, 2 or 4, and 4 bytes;
 * B and Z are ModRM with b or z; v is as wide as the operand; q is an address; p is a prefix. */
static const char one_byte[] = "mmmmbz..mmmmbz.."
			       "mmmmbz..mmmmbz.."
			       "mmmmbzp.mmmmbzp."
			       "mmmmbzp.mmmmbzp."
			       "pppppppppppppppp"
			       "................"
			       "...mppppzZbB...."
			       "bbbbbbbbbbbbbbbb"
			       "BZBBmmmmmmmmmmmm"
			       "................"
			       "qqqq....bz......"
			       "bbbbbbbbvvvvvvvv"
			       "BBw...BZ..w..b.."
			       "mmmm....mmmmmmmm"
			       "bbbbbbbbdd.b...."
			       "p.pp..mm......mm";
static const char two_bytes[] = "mmmm.........m.B"
				"mmmmmmmmmmmmmmmm"
				"mmmmmmmmmmmmmmmm"
				"................"
				"mmmmmmmmmmmmmmmm"
				"mmmmmmmmmmmmmmmm"
				"mmmmmmmmmmmmmmmm"
				"BBBBmmm.mmmmmmmm"
				"dddddddddddddddd"
				"mmmmmmmmmmmmmmmm"
				"...mBm.....mBmmm"
				"mmmmmmmmmmBmmmmm"
				"mmBmBBBm........"
				"mmmmmmmmmmmmmmmm"
				"mmmmmmmmmmmmmmmm"
				"mmmmmmmmmmmmmmmm";

struct reader {
	struct span code;
	size_t at; /* may pass the end, from where it reads zeros */
};

static unsigned next_byte(struct reader *reader)
{
	return reader->at++ < reader->code.len ? (uint8_t)reader->code.ptr[reader->at - 1] : 0;
}

static int64_t next_signed(struct reader *reader, unsigned size)
{
	uint64_t value = 0;
	for (unsigned i = 0; i < size; i++)
		value |= (uint64_t)next_byte(reader) << 8 * i;
	uint64_t sign = size ? UINT64_C(1) << (8 * size - 1) : 0;
	return (int64_t)((value ^ sign) - sign);
}

/* Returns its entry in the tables. */
static char read_opcode(struct reader *reader, unsigned first, unsigned *opcode)
{
	unsigned map = 1;
	if (first == 0xc5) {
		reader->at++;
	} else if (first == 0xc4 || first == 0x62) {
		map = next_byte(reader) & 7;
		reader->at += first == 0x62 ? 2 : 1;
	} else if (first != 0x0f) {
		*opcode = first;
		return one_byte[first];
	}
	unsigned byte = next_byte(reader);
	if (first == 0x0f && (byte == 0x38 || byte == 0x3a)) {
		map = byte == 0x38 ? 2 : 3;
		byte = next_byte(reader);
	}
	*opcode = byte + (first == 0x0f && map == 1 ? X86_TWO_BYTES : X86_LONGER);
	if (map == 1)
		return two_bytes[byte];
	return map == 3 ? 'B' : 'm';
}

static void read_modrm(struct reader *reader, unsigned rex, struct x86_instruction *instruction)
{
	unsigned modrm = next_byte(reader), mode = modrm >> 6, base = modrm & 7;
	bool has_index = false;
	instruction->reg = (modrm >> 3 & 7) | (rex & 4) << 1;
	instruction->is_memory = mode != 3;
	if (mode != 3 && base == 4) {
		unsigned sib = next_byte(reader);
		has_index = (sib >> 3 & 7) != 4 || rex & 2;
		base = sib & 7;
	}
	bool is_absolute = mode == 0 && base == 5;
	instruction->rm = has_index || is_absolute ? X86_NO_BASE : base | (rex & 1) << 3;
	instruction->displacement = next_signed(reader, mode == 2 || is_absolute ? 4 : mode == 1);
}

bool x86_decode(struct span code, struct x86_instruction *instruction)
{
	struct reader reader = {span_take(code, LONGEST_BYTES)};
	unsigned rex = 0, byte, operand_bytes = 4;
	while (one_byte[byte = next_byte(&reader)] == 'p') {
		rex = byte >> 4 == 4 ? byte : 0;
		operand_bytes = byte == 0x66 ? 2 : operand_bytes;
	}
	*instruction = (struct x86_instruction){.is_wide = rex & 8};
	operand_bytes = instruction->is_wide ? 4 : operand_bytes;
	char form = read_opcode(&reader, byte, &instruction->opcode);
	instruction->in_opcode = (instruction->opcode & 7) | (rex & 1) << 3;
	instruction->has_modrm = form == 'm' || form == 'B' || form == 'Z';
	if (instruction->has_modrm)
		read_modrm(&reader, rex, instruction);
	/* Of this group, only `test` has an immediate. */
	if ((byte == 0xf6 || byte == 0xf7) && instruction->reg % 8 < 2)
		form = byte == 0xf6 ? 'b' : 'z';
	unsigned size = form == 'b' || form == 'B'			       ? 1
			: form == 'w'					       ? 2
			: form == 'd'					       ? 4
			: form == 'q' || (form == 'v' && instruction->is_wide) ? 8
			: form == 'z' || form == 'Z' || form == 'v'	       ? operand_bytes
									       : 0;
	instruction->immediate = next_signed(&reader, size);
	instruction->length = (unsigned)reader.at;
	return reader.at <= reader.code.len;
}
