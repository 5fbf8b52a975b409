/* A minimal allocator, to link into a program or to load as a shared library. */
#include <stdlib.h>
#include <string.h>

#define HEADER_BYTES 16

static _Alignas(16) char arena[128 << 20];
static size_t used;

void *calloc(size_t nmemb, size_t size)
{
	size_t *header = (size_t *)(arena + used);
	*header = nmemb * size;
	used += HEADER_BYTES + (*header + 15) / 16 * 16;
	return (char *)header + HEADER_BYTES;
}

void *malloc(size_t size)
{
	return calloc(1, size);
}

void *realloc(void *ptr, size_t size)
{
	size_t old_size = ptr ? *(size_t *)((char *)ptr - HEADER_BYTES) : 0;
	void *moved = calloc(1, size);
	return ptr ? memcpy(moved, ptr, old_size < size ? old_size : size) : moved;
}

void free(void *ptr)
{
	(void)ptr;
}
