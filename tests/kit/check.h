/* Assertions for unit tests. A failure is printed and the test goes on; main() ends with
 * `return check_result();`. */
#pragma once

#include "core/base/span.h"

#include <stdio.h>

#define CHECK(condition) check_that(condition, #condition, __FILE__, __LINE__)
#define CHECK_TEXT(got, want) check_text(got, want, __FILE__, __LINE__)

static unsigned check_count, check_failures;

static inline bool check_that(bool holds, const char *what, const char *file, int line)
{
	check_count++;
	if (!holds) {
		check_failures++;
		fprintf(stderr, "%s:%d: failed: %s\n", file, line, what);
	}
	return holds;
}

static inline void check_text(struct span got, const char *want, const char *file, int line)
{
	if (!check_that(span_is(got, want), "texts are equal", file, line))
		fprintf(stderr, "  got:  %.*s\n  want: %s\n", SPAN_ARG(got), want);
}

static inline int check_result(void)
{
	return check_failures || !check_count;
}
