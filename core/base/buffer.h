/* A growable run of bytes. All zeros is empty; set `len` to 0 to use it again. */
#pragma once

#include "core/base/span.h"

#include <stdarg.h>

struct buffer {
	char *data;
	size_t len;
	size_t capacity;
};

void buffer_grow(struct buffer *buffer, size_t extra);

/* Room for `extra` more bytes, which the caller writes and then adds to `len`. */
static inline char *buffer_reserve(struct buffer *buffer, size_t extra)
{
	if (buffer->capacity - buffer->len <= extra)
		buffer_grow(buffer, extra);
	return buffer->data + buffer->len;
}

/* The bytes must not lie in this buffer. */
static inline void buffer_add_bytes(struct buffer *buffer, const void *bytes, size_t len)
{
	if (len)
		memcpy(buffer_reserve(buffer, len), bytes, len);
	buffer->len += len;
}

static inline void buffer_add(struct buffer *buffer, struct span text)
{
	buffer_add_bytes(buffer, text.ptr, text.len);
}

static inline void buffer_add_string(struct buffer *buffer, const char *string)
{
	buffer_add_bytes(buffer, string, strlen(string));
}

static inline void buffer_add_char(struct buffer *buffer, char c)
{
	*buffer_reserve(buffer, 1) = c;
	buffer->len++;
}

void buffer_add_u64(struct buffer *buffer, uint64_t value);
void buffer_printf(struct buffer *buffer, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
	__attribute__((format(printf, 2, 0)));

/* Both are borrowed until the buffer next changes. */
static inline struct span buffer_span(const struct buffer *buffer)
{
	return buffer->data ? (struct span){buffer->data, buffer->len} : SPAN("");
}

static inline const char *buffer_string(struct buffer *buffer)
{
	*buffer_reserve(buffer, 0) = '\0';
	return buffer->data;
}

void buffer_release(struct buffer *buffer);
