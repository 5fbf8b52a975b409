/* What the runtimes have in place of a C library. They are loaded beside glibc, musl, a sanitizer
 * or nothing at all, and run in signal handlers, so they ask the kernel themselves. Nothing here
 * touches errno: a call that fails gives its negative. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h> /* raw.c has memcpy(), memset(), memcmp() and strlen() */
#include <sys/syscall.h>

#define RAW_PAGE_BYTES 4096u /* the smallest */

long raw_call(long number, long a, long b, long c, long d, long e, long f);

#define RAW_CALL_PADDED(number, a, b, c, d, e, f, ...) \
	raw_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
/* RAW(SYS_close, fd) */
#define RAW(...) RAW_CALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

static inline bool raw_failed(long result)
{
	return (unsigned long)result > -4096ul;
}

/* Zeroed private memory, or NULL. */
void *raw_allocate(size_t size);
bool raw_is_readable(uintptr_t address);
/* CLOCK_MONOTONIC. */
uint64_t raw_now_ns(void);
/* Makes that faster: `clock` is the vDSO's clock_gettime(), or NULL. */
void raw_use_clock(void *clock);

/* What follows `prefix` in `text`; NULL if it does not start so. */
const char *raw_after(const char *text, const char *prefix);
/* The index of the entry that starts with `prefix`, or of the NULL at the end. */
size_t raw_find_setting(char *const *environment, const char *prefix);
