#include "core/base/base64.h"

#include "core/base/byte_vector.h"

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static inline void encode_group(char *to, const unsigned char *from)
{
	uint32_t group = (uint32_t)from[0] << 16 | (uint32_t)from[1] << 8 | from[2];
	to[0] = digits[group >> 18];
	to[1] = digits[group >> 12 & 63];
	to[2] = digits[group >> 6 & 63];
	to[3] = digits[group & 63];
}

/* Six bytes as eight values of six bits, in the order of memory. It reads eight bytes. */
static inline uint64_t spread(const unsigned char *from)
{
	uint64_t bits;
	memcpy(&bits, from, sizeof bits);
	bits = be64toh(bits);
	bits = (bits >> 8 & 0x00ffffff00000000) | (bits >> 16 & 0x0000000000ffffff);
	bits = (bits << 4 & 0x0fff00000fff0000) | (bits & 0x00000fff00000fff);
	return htobe64((bits << 2 & 0x3f003f003f003f00) | (bits & 0x003f003f003f003f));
}

static inline void encode_four_groups(char *to, const unsigned char *from)
{
	typedef uint64_t two_words __attribute__((vector_size(16)));
	byte_vector value = (byte_vector)(two_words){spread(from), spread(from + 6)};
	byte_vector shift = 'A' + ((value >= 26) & ('a' - 26 - 'A')) +
			    ((value >= 52) & ('0' - 52 - ('a' - 26))) +
			    ((value == 62) & ('+' - 62 - ('0' - 52))) +
			    ((value == 63) & ('/' - 63 - ('0' - 52)));
	value += shift;
	memcpy(to, &value, sizeof value);
}

void base64_encode(struct buffer *out, struct span bytes)
{
	size_t size = (bytes.len + 2) / 3 * 4, left = bytes.len;
	char *to = buffer_reserve(out, size);
	const unsigned char *from = (const unsigned char *)bytes.ptr;
	for (; left >= 14; left -= 12, from += 12, to += 16)
		encode_four_groups(to, from);
	for (; left >= 3; left -= 3, from += 3, to += 4)
		encode_group(to, from);
	if (left) {
		unsigned char last[3] = {0};
		memcpy(last, from, left);
		encode_group(to, last);
		memset(to + left + 1, '=', 3 - left);
	}
	out->len += size;
}

bool base64_decode(struct buffer *out, struct span text)
{
	signed char values[256];
	memset(values, -1, sizeof values);
	for (int i = 0; i < 64; i++)
		values[(unsigned char)digits[i]] = (signed char)i;

	char *to = buffer_reserve(out, text.len / 4 * 3 + 3), *start = to;
	uint32_t bits = 0;
	unsigned bit_count = 0;
	bool padded = false;
	for (size_t i = 0; i < text.len; i++) {
		char c = text.ptr[i];
		if (c == '=' || char_is_space(c)) {
			padded |= c == '=';
			continue;
		}
		if (padded || values[(unsigned char)c] < 0)
			return false;
		bits = bits << 6 | (uint32_t)values[(unsigned char)c];
		bit_count += 6;
		if (bit_count >= 8) {
			bit_count -= 8;
			*to++ = (char)(bits >> bit_count);
		}
	}
	out->len += (size_t)(to - start);
	return true;
}
