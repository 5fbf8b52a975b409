#include "core/base/buffer.h"

#include "core/base/memory.h"

#include <stdio.h>

void buffer_grow(struct buffer *buffer, size_t extra)
{
	if (extra > SIZE_MAX / 2)
		mem_exhausted();
	/* Always with a byte to spare, for buffer_string(). */
	size_t wanted = buffer->len + extra + 1;
	buffer->data = mem_grow(buffer->data, &buffer->capacity, wanted < 64 ? 64 : wanted, 1);
}

void buffer_add_u64(struct buffer *buffer, uint64_t value)
{
	size_t len = 1;
	for (uint64_t rest = value; rest >= 10; rest /= 10)
		len++;
	char *digits = buffer_reserve(buffer, len);
	buffer->len += len;
	for (; len--; value /= 10)
		digits[len] = (char)('0' + value % 10);
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
{
	va_list again;
	va_copy(again, arguments);
	char *end = buffer_reserve(buffer, 0);
	size_t room = buffer->capacity - buffer->len;
	int len = vsnprintf(end, room, format, arguments);
	if (len < 0)
		mem_exhausted();
	if ((size_t)len >= room)
		vsnprintf(buffer_reserve(buffer, len), (size_t)len + 1, format, again);
	va_end(again);
	buffer->len += len;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	buffer_vprintf(buffer, format, arguments);
	va_end(arguments);
}

void buffer_release(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){0};
}
