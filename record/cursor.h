/* Takes fields, in this machine's byte order, from the front of a record. */
#pragma once

#include "core/span.h"

/* Reading past the end gives zeros and sets `overrun`, so it is checked once, at the end. */
struct cursor {
	struct span rest;
	bool overrun;
};

static inline struct span cursor_items(struct cursor *cursor, uint64_t count, size_t size)
{
	if (count > cursor->rest.len / size) {
		cursor->overrun = true;
		count = 0;
	}
	struct span taken = span_take(cursor->rest, count * size);
	cursor->rest = span_drop(cursor->rest, taken.len);
	return taken;
}

static inline void cursor_into(struct cursor *cursor, void *into, size_t size)
{
	struct span bytes = cursor_items(cursor, 1, size);
	if (bytes.len)
		memcpy(into, bytes.ptr, size);
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
	uint64_t value = 0;
	cursor_into(cursor, &value, sizeof value);
	return value;
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
	uint32_t value = 0;
	cursor_into(cursor, &value, sizeof value);
	return value;
}
