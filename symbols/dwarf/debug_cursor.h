/* Reads DWARF's little-endian numbers. A read past the end gives 0 and sets `failed`, so callers
 * check once, after many reads. */
#pragma once

#include "core/base/span.h"

struct cursor {
	const uint8_t *at, *end;
	bool failed;
};

static inline struct cursor cursor_at(struct span bytes, uint64_t offset)
{
	const uint8_t *start = (const uint8_t *)bytes.ptr;
	bool beyond = offset > bytes.len;
	return (struct cursor){start + (beyond ? bytes.len : offset), start + bytes.len, beyond};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
	return cursor->end - cursor->at;
}

static inline void cursor_fail(struct cursor *cursor)
{
	cursor->at = cursor->end;
	cursor->failed = true;
}

static inline bool cursor_skip(struct cursor *cursor, uint64_t size)
{
	if (size > cursor_left(cursor)) {
		cursor_fail(cursor);
		return false;
	}
	cursor->at += size;
	return true;
}

/* Of a larger number than 8 bytes, gives the low ones. */
static inline uint64_t cursor_number(struct cursor *cursor, size_t size)
{
	const uint8_t *bytes = cursor->at;
	uint64_t value = 0;
	if (cursor_skip(cursor, size))
		while (size--)
			value = value << 8 | bytes[size];
	return value;
}

static inline uint8_t cursor_byte(struct cursor *cursor)
{
	return cursor_number(cursor, 1);
}

static inline uint64_t cursor_leb128(struct cursor *cursor, bool is_signed)
{
	uint64_t value = 0, byte;
	unsigned shift = 0;
	do {
		byte = cursor_byte(cursor);
		if (shift < 64) {
			value |= (byte & 0x7f) << shift;
			shift += 7;
		}
	} while (byte & 0x80);
	return is_signed && shift < 64 && byte & 0x40 ? value | UINT64_MAX << shift : value;
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
	if (cursor->at < cursor->end && *cursor->at < 0x80)
		return *cursor->at++;
	return cursor_leb128(cursor, false);
}

static inline const char *cursor_string(struct cursor *cursor)
{
	const uint8_t *start = cursor->at, *nul = memchr(start, 0, cursor_left(cursor));
	if (!nul) {
		cursor_fail(cursor);
		return "";
	}
	cursor->at = nul + 1;
	return (const char *)start;
}

/* Reads the length that starts a unit or a table, and ends the cursor there. Returns the size of
 * the offsets in it. */
static inline unsigned cursor_enter(struct cursor *cursor)
{
	uint64_t length = cursor_number(cursor, 4);
	unsigned offset_size = length == UINT32_MAX ? 8 : 4;
	if (offset_size == 8)
		length = cursor_number(cursor, 8);
	if (length > cursor_left(cursor))
		cursor_fail(cursor);
	else
		cursor->end = cursor->at + length;
	return offset_size;
}
