#include "core/base/base64.h"

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static inline void encode_group(char *to, const unsigned char *from)
{
	uint32_t group = (uint32_t)from[0] << 16 | (uint32_t)from[1] << 8 | from[2];
	to[0] = digits[group >> 18];
	to[1] = digits[group >> 12 & 63];
	to[2] = digits[group >> 6 & 63];
	to[3] = digits[group & 63];
}

void base64_encode(struct buffer *out, struct span bytes)
{
	size_t size = (bytes.len + 2) / 3 * 4, left = bytes.len;
	char *to = buffer_reserve(out, size);
	const unsigned char *from = (const unsigned char *)bytes.ptr;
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
