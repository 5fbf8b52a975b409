/* Chooses the allocations to report. Each thread counts bytes down from a random distance, so every
 * byte is as likely to be taken as any other, whatever the pattern of sizes. errno is preserved. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SAMPLER_TLS _Thread_local __attribute__((tls_model("initial-exec"), visibility("hidden")))

/* 0 in a new thread, which therefore starts on the slow path. */
extern SAMPLER_TLS uint64_t sampler_distance;

/* True, for nearly every allocation, if there is nothing more to do about it. */
static inline bool sampler_passes(size_t size)
{
	if (__builtin_expect(size >= sampler_distance, 0))
		return false;
	sampler_distance -= size;
	return true;
}

/* The first two come before main(), the last after it. */
void sampler_start(void);
void sampler_check_malloc(void);
void sampler_report_exit(void);

/* For an allocation that did not pass; `block` is NULL if it failed. Returns `block`. */
void *sampler_allocated(void *block, size_t size, const void *caller);
/* For a block that has a mark, before the allocator gets it back. */
void sampler_release(const void *block);
/* Takes back sampler_release(), after a realloc() that failed. */
void sampler_restore(void *block, size_t size);
