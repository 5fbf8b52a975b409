#include "core/base/span.h"

#include "core/base/byte_vector.h"

#define MAX_FALSE_ALARMS 16
#define FIRST_WINDOW_BYTES 512

int span_compare(struct span a, struct span b)
{
	size_t shared = a.len < b.len ? a.len : b.len;
	int order = shared ? memcmp(a.ptr, b.ptr, shared) : 0;
	return order ? order : (a.len > b.len) - (a.len < b.len);
}

static size_t offset_in(struct span text, const char *found)
{
	return found ? (size_t)(found - text.ptr) : SPAN_NONE;
}

int span_compare_items(const void *a, const void *b)
{
	return span_compare(*(const struct span *)a, *(const struct span *)b);
}

static inline byte_vector differences(struct span a, struct span b, size_t at, size_t vectors_on)
{
	at += vectors_on * sizeof(byte_vector);
	return byte_vector_load(a.ptr + at) ^ byte_vector_load(b.ptr + at);
}

size_t span_common_length(struct span a, struct span b)
{
	size_t len = a.len < b.len ? a.len : b.len, at = 0;
	for (; at + 4 * sizeof(byte_vector) <= len; at += 4 * sizeof(byte_vector))
		if (byte_vector_any(differences(a, b, at, 0) | differences(a, b, at, 1) |
				    differences(a, b, at, 2) | differences(a, b, at, 3)))
			break;
	for (; at + sizeof(byte_vector) <= len; at += sizeof(byte_vector))
		if (byte_vector_any(differences(a, b, at, 0)))
			return at + byte_vector_zeros_at_start(differences(a, b, at, 0));
	while (at < len && a.ptr[at] == b.ptr[at])
		at++;
	return at;
}

size_t span_find_char(struct span text, char c)
{
	return text.len ? offset_in(text, memchr(text.ptr, c, text.len)) : SPAN_NONE;
}

size_t span_find_last_char(struct span text, char c)
{
	/* AddressSanitizer checks all that memrchr() is given, however soon it finds. Given the
	 * whole text, it would take quadratic time over a walk backwards through the lines. */
	for (size_t end = text.len, window = FIRST_WINDOW_BYTES; end; window *= 2) {
		size_t len = end < window ? end : window;
		end -= len;
		const char *found = memrchr(text.ptr + end, c, len);
		if (found)
			return offset_in(text, found);
	}
	return SPAN_NONE;
}

size_t span_find(struct span text, const char *needle)
{
	/* memmem() first builds a table, which takes longer than most of our searches. It is left
	 * with text in which the needle's two ends keep turning up. */
	size_t len = strlen(needle), at = 0;
	if (!len || len > text.len)
		return len || !text.len ? SPAN_NONE : 0;
	size_t places = text.len - len + 1;
	for (int false_alarms = 0; at < places && false_alarms < MAX_FALSE_ALARMS; at++) {
		while (at + sizeof(byte_vector) <= places &&
		       !byte_vector_any(
			       (byte_vector_load(text.ptr + at) == (signed char)needle[0]) &
			       (byte_vector_load(text.ptr + at + len - 1) ==
				(signed char)needle[len - 1])))
			at += sizeof(byte_vector);
		while (at < places &&
		       (text.ptr[at] != needle[0] || text.ptr[at + len - 1] != needle[len - 1]))
			at++;
		if (at == places)
			return SPAN_NONE;
		if (memcmp(text.ptr + at, needle, len) == 0)
			return at;
		false_alarms++;
	}
	return offset_in(text, memmem(text.ptr + at, text.len - at, needle, len));
}

struct span span_cut(struct span *rest, char separator)
{
	struct span part = span_take(*rest, span_find_char(*rest, separator));
	*rest = span_drop(*rest, part.len + 1);
	return part;
}

struct span span_cut_word(struct span *rest)
{
	struct span text = span_trim_start(*rest);
	size_t len = 0;
	while (len < text.len && !char_is_space(text.ptr[len]))
		len++;
	*rest = span_drop(text, len);
	return span_take(text, len);
}

struct span span_cut_last_word(struct span *rest)
{
	struct span text = span_trim_end(*rest);
	size_t start = text.len;
	while (start && !char_is_space(text.ptr[start - 1]))
		start--;
	*rest = span_take(text, start);
	return span_drop(text, start);
}

struct span span_cut_last_line(struct span *rest)
{
	struct span text = *rest;
	size_t previous = span_find_last_char(span_take(text, text.len - 1), '\n');
	rest->len = previous == SPAN_NONE ? 0 : previous + 1;
	return span_drop(text, rest->len);
}

struct span span_base_name(struct span path)
{
	size_t slash = span_find_last_char(path, '/');
	return slash == SPAN_NONE ? path : span_drop(path, slash + 1);
}

struct span span_folder(struct span path)
{
	size_t slash = span_find_last_char(path, '/');
	return slash == SPAN_NONE ? SPAN(".") : span_take(path, slash);
}

bool span_is_digits(struct span text)
{
	for (size_t i = 0; i < text.len; i++)
		if (!char_is_digit(text.ptr[i]))
			return false;
	return text.len > 0;
}

bool span_to_u64(struct span text, uint64_t *value)
{
	uint64_t number = 0;
	for (size_t i = 0; i < text.len; i++)
		if (!char_is_digit(text.ptr[i]) || __builtin_mul_overflow(number, 10, &number) ||
		    __builtin_add_overflow(number, text.ptr[i] - '0', &number))
			return false;
	if (text.len)
		*value = number;
	return text.len > 0;
}

bool span_hex_to_u64(struct span text, uint64_t *value)
{
	span_eat(&text, "0x");
	uint64_t number = 0;
	for (size_t i = 0; i < text.len; i++) {
		char c = text.ptr[i];
		if (!char_is_hex(c) || number >> 60)
			return false;
		number = number << 4 | (char_is_digit(c) ? c - '0' : (c | 0x20) - 'a' + 10);
	}
	if (text.len)
		*value = number;
	return text.len > 0;
}
