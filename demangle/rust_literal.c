#include "demangle/rust_literal.h"

#include "core/base/memory.h"
#include "core/base/text.h"

/* Decoding inserts in the middle, so the length is bounded to keep it quick. */
#define MAX_IDENTIFIER_CHARACTERS 1024

/* RFC 3492, section 5. */
enum {
	BASE = 36,
	T_MIN = 1,
	T_MAX = 26,
	SKEW = 38,
	DAMP = 700,
	INITIAL_BIAS = 72,
	INITIAL_CODE_POINT = 0x80,
};

static bool is_scalar_value(uint64_t value)
{
	return value < 0xd800 || (value >= 0xe000 && value <= 0x10ffff);
}

static bool read_delta(struct span *digits, uint64_t bias, uint64_t *delta)
{
	*delta = 0;
	for (uint64_t k = BASE, weight = 1; digits->len && weight <= UINT32_MAX; k += BASE) {
		char c = digits->ptr[0];
		*digits = span_drop(*digits, 1);
		if (!char_is_digit(c) && (c < 'a' || c > 'z'))
			return false;
		uint64_t digit = (uint64_t)(char_is_digit(c) ? c - '0' + 26 : c - 'a');
		uint64_t threshold = k <= bias ? T_MIN : k >= bias + T_MAX ? T_MAX : k - bias;
		*delta += digit * weight;
		if (digit < threshold)
			return true;
		weight *= BASE - threshold;
	}
	return false;
}

static uint64_t adapt_bias(uint64_t delta, size_t count, bool first)
{
	delta /= first ? DAMP : 2;
	delta += delta / count;
	uint64_t k = 0;
	for (; delta > (BASE - T_MIN) * T_MAX / 2; k += BASE)
		delta /= BASE - T_MIN;
	return k + (BASE - T_MIN + 1) * delta / (delta + SKEW);
}

bool rust_literal_add_punycode(struct buffer *out, struct span encoded)
{
	uint32_t characters[MAX_IDENTIFIER_CHARACTERS];
	size_t delimiter = span_find_last_char(encoded, '_');
	size_t count = delimiter == SPAN_NONE ? 0 : delimiter;
	struct span digits = delimiter == SPAN_NONE ? encoded : span_drop(encoded, delimiter + 1);
	if (!digits.len || count >= COUNT_OF(characters))
		return false;
	for (size_t i = 0; i < count; i++)
		characters[i] = (unsigned char)encoded.ptr[i];

	uint64_t code_point = INITIAL_CODE_POINT, bias = INITIAL_BIAS, at = 0, delta;
	for (bool first = true; digits.len; first = false) {
		if (count == COUNT_OF(characters) || !read_delta(&digits, bias, &delta))
			return false;
		count++;
		code_point += (at + delta) / count;
		at = (at + delta) % count;
		if (!is_scalar_value(code_point))
			return false;
		memmove(&characters[at + 1], &characters[at],
			(count - 1 - at) * sizeof *characters);
		characters[at++] = (uint32_t)code_point;
		bias = adapt_bias(delta, count, first);
	}
	for (size_t i = 0; i < count; i++)
		text_add_code_point(out, characters[i]);
	return true;
}

/* Controls, combining marks, spaces, format characters and private use. Rust also escapes rarer
 * marks and whatever its version of Unicode leaves unassigned, which would take a large table. */
static bool is_invisible(uint32_t c)
{
	static const uint32_t ranges[][2] = {
		{0, 0x1f},	  {0x7f, 0xa0},	       {0xad, 0xad},	 {0x300, 0x36f},
		{0x2000, 0x200f}, {0x2028, 0x202f},    {0x205f, 0x206f}, {0x3000, 0x3000},
		{0xe000, 0xf8ff}, {0xfe00, 0xfe0f},    {0xfeff, 0xfeff}, {0xfff0, 0xfffb},
		{0xfffe, 0xffff}, {0xe0000, 0x10ffff},
	};
	for (size_t i = 0; i < COUNT_OF(ranges); i++)
		if (c >= ranges[i][0] && c <= ranges[i][1])
			return true;
	return false;
}

static void add_escaped(struct buffer *out, uint32_t c, char quote)
{
	static const char letters[] = {[0] = '0', ['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r'};
	if (c < sizeof letters && letters[c])
		buffer_printf(out, "\\%c", letters[c]);
	else if (c == '\\' || c == (uint32_t)quote)
		buffer_printf(out, "\\%c", (char)c);
	else if (is_invisible(c))
		buffer_printf(out, "\\u{%x}", c);
	else
		text_add_code_point(out, c);
}

bool rust_literal_add_char(struct buffer *out, uint64_t value)
{
	if (!is_scalar_value(value))
		return false;
	buffer_add_char(out, '\'');
	add_escaped(out, (uint32_t)value, '\'');
	buffer_add_char(out, '\'');
	return true;
}

bool rust_literal_add_string(struct buffer *out, struct span hex)
{
	struct buffer bytes = {0};
	for (uint64_t byte; hex.len >= 2 && span_hex_to_u64(span_take(hex, 2), &byte);) {
		buffer_add_char(&bytes, (char)byte);
		hex = span_drop(hex, 2);
	}
	bool valid = !hex.len;
	buffer_add_char(out, '"');
	for (struct span rest = buffer_span(&bytes); valid && rest.len;) {
		bool replacement = span_starts(rest, "\xef\xbf\xbd");
		uint32_t c = text_next(&rest);
		valid = c != TEXT_REPLACEMENT || replacement;
		add_escaped(out, c, '"');
	}
	buffer_add_char(out, '"');
	buffer_release(&bytes);
	return valid;
}
