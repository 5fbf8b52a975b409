/* How libraries report failure: they fill a `struct error` and return false or NULL. */
#pragma once

#include <stdbool.h>

/* The message names the thing, the cause and, when known, the remedy. It may span lines. */
struct error {
	char message[2048];
};

void error_format(struct error *err, int errno_value, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

static inline bool error_result(void)
{
	return false;
}

/* Both evaluate to false: `return error_set(err, "%s: no samples", path);`. The arguments may
 * include err->message, to add context. The second form appends ": " and strerror(). */
#define error_set(err, ...) (error_format(err, 0, __VA_ARGS__), error_result())
#define error_set_errno(err, errno_value, ...) \
	(error_format(err, errno_value, __VA_ARGS__), error_result())
