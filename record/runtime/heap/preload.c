/* libflamekit-heap.so: stands in front of the C library's allocator, or of any other that is a
 * shared library. C++'s new and Rust's default allocator come through these functions too. */
#include "record/runtime/heap/marks.h"
#include "record/runtime/heap/sampler.h"
#include "record/runtime/preload/lookup.h"
#include "record/runtime/writer.h"

#include <errno.h>
#include <link.h>
#include <malloc.h>
#include <stdlib.h>

#pragma weak _r_debug

#define CALLER __builtin_return_address(0)

static struct {
	void *(*malloc)(size_t);
	void *(*calloc)(size_t, size_t);
	void *(*realloc)(void *, size_t);
	void (*free)(void *);
	int (*posix_memalign)(void **, size_t, size_t);
	void *(*aligned_alloc)(size_t, size_t);
	void *(*memalign)(size_t, size_t);
	void *(*valloc)(size_t);
	void *(*pvalloc)(size_t);
	size_t (*malloc_usable_size)(void *);
} next;

/* Runs before there is a second thread, since starting one allocates. */
static bool find_next(void)
{
	if (next.free)
		return true;
#define FIND(name) next.name = (__typeof__(next.name))lookup_next(#name)
	FIND(malloc);
	FIND(calloc);
	FIND(realloc);
	FIND(posix_memalign);
	FIND(aligned_alloc);
	FIND(memalign);
	FIND(valloc);
	FIND(pvalloc);
	FIND(malloc_usable_size);
	FIND(free);
#undef FIND
	return next.free;
}

__attribute__((constructor)) static void on_load(void)
{
	find_next();
	sampler_start();
	sampler_check_malloc();
}

__attribute__((destructor)) static void on_unload(void)
{
	sampler_report_exit();
}

/* A thread passes only after it has been on the slow path, so `next` is known by then. */
#define ALLOCATE(size, call)                                            \
	(sampler_passes(size) ? (call)                                  \
	 : find_next()	      ? sampler_allocated((call), size, CALLER) \
			      : NULL)

/* Out of line, so that the usual path saves no registers. */
__attribute__((noinline)) static void *malloc_sampled(size_t size, const void *caller)
{
	return find_next() ? sampler_allocated(next.malloc(size), size, caller) : NULL;
}

EXPORT void *malloc(size_t size)
{
	return sampler_passes(size) ? next.malloc(size) : malloc_sampled(size, CALLER);
}

EXPORT void *calloc(size_t nmemb, size_t size)
{
	/* The loader calls this for a new library's symbol versions, after it has mapped the
	 * library. Wrapping dlopen() would change its search path, and dl_iterate_phdr() takes a
	 * lock that a forked child may never see released. */
	if (&_r_debug && _r_debug.r_state != RT_CONSISTENT)
		writer_mappings_changed();
	/* A product that overflows fails, and is not sampled. */
	return ALLOCATE(nmemb * size, next.calloc(nmemb, size));
}

__attribute__((noinline)) static void free_sampled(void *block)
{
	if (marks_has(block))
		sampler_release(block);
	if (find_next())
		next.free(block);
}

EXPORT void free(void *ptr)
{
	if (__builtin_expect(marks_has(ptr) || !next.free, 0))
		free_sampled(ptr);
	else
		next.free(ptr);
}

/* The release is reported first, since another thread may get the old address at once. */
__attribute__((noinline)) static void *realloc_sampled(void *block, size_t size, const void *caller)
{
	sampler_release(block);
	void *moved = next.realloc(block, size);
	if (!moved && size)
		sampler_restore(block, next.malloc_usable_size(block));
	return sampler_passes(size) ? moved : sampler_allocated(moved, size, caller);
}

EXPORT void *realloc(void *ptr, size_t size)
{
	if (marks_has(ptr))
		return realloc_sampled(ptr, size, CALLER);
	return ALLOCATE(size, next.realloc(ptr, size));
}

EXPORT int posix_memalign(void **memptr, size_t alignment, size_t size)
{
	if (sampler_passes(size))
		return next.posix_memalign(memptr, alignment, size);
	int failure = find_next() ? next.posix_memalign(memptr, alignment, size) : ENOMEM;
	sampler_allocated(failure ? NULL : *memptr, size, CALLER);
	return failure;
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
	return ALLOCATE(size, next.aligned_alloc(alignment, size));
}

EXPORT void *memalign(size_t alignment, size_t size)
{
	return ALLOCATE(size, next.memalign(alignment, size));
}

EXPORT void *valloc(size_t size)
{
	return ALLOCATE(size, next.valloc(size));
}

EXPORT void *pvalloc(size_t size)
{
	return ALLOCATE(size, next.pvalloc(size));
}
