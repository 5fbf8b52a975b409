#include "core/base/memory.h"

#include "core/base/diag.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

_Noreturn void mem_exhausted(void)
{
	/* Not through diag_error(), which allocates. */
	fprintf(stderr, "%s: error: out of memory\n", program_invocation_short_name);
	_exit(EXIT_FAILED);
}

/* Never 0, for which the allocator may return NULL. */
static size_t total_bytes(size_t count, size_t size)
{
	size_t bytes;
	if (__builtin_mul_overflow(count, size, &bytes))
		mem_exhausted();
	return bytes ? bytes : 1;
}

static void *checked(void *block)
{
	if (!block)
		mem_exhausted();
	return block;
}

void *mem_alloc(size_t count, size_t size)
{
	return checked(malloc(total_bytes(count, size)));
}

void *mem_zalloc(size_t count, size_t size)
{
	return checked(calloc(total_bytes(count, size), 1));
}

static void *mem_resize(void *block, size_t count, size_t size)
{
	return checked(realloc(block, total_bytes(count, size)));
}

void *mem_grow(void *block, size_t *capacity, size_t wanted, size_t size)
{
	size_t doubled = *capacity ? total_bytes(*capacity, 2) : 8;
	*capacity = doubled > wanted ? doubled : wanted;
	return mem_resize(block, *capacity, size);
}

char *mem_strndup(const char *bytes, size_t len)
{
	char *copy = mem_alloc(len + 1, 1);
	if (len)
		memcpy(copy, bytes, len);
	copy[len] = '\0';
	return copy;
}

char *mem_strdup(const char *string)
{
	return mem_strndup(string, strlen(string));
}

char *mem_format(const char *format, ...)
{
	char *text;
	va_list arguments;
	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (length < 0)
		mem_exhausted();
	return text;
}
