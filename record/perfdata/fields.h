/* Takes fields, in this machine's byte order, from the front of a record. */
#pragma once

#include "core/base/span.h"

/* Reading past the end gives zeros and sets `overrun`, so it is checked once, at the end. */
struct fields {
	struct span rest;
	bool overrun;
};

static inline struct span fields_items(struct fields *fields, uint64_t count, size_t size)
{
	if (count > fields->rest.len / size) {
		fields->overrun = true;
		count = 0;
	}
	struct span taken = span_take(fields->rest, count * size);
	fields->rest = span_drop(fields->rest, taken.len);
	return taken;
}

static inline void fields_into(struct fields *fields, void *into, size_t size)
{
	struct span bytes = fields_items(fields, 1, size);
	if (bytes.len)
		memcpy(into, bytes.ptr, size);
}

static inline uint64_t fields_u64(struct fields *fields)
{
	uint64_t value = 0;
	fields_into(fields, &value, sizeof value);
	return value;
}

static inline uint32_t fields_u32(struct fields *fields)
{
	uint32_t value = 0;
	fields_into(fields, &value, sizeof value);
	return value;
}
