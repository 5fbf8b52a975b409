/* The text of a source file that debug info names. */
#pragma once

#include "core/base/buffer.h"
#include "core/options/options.h"

#include <time.h>

struct source_file {
	char *path; /* where it was found; NULL if nowhere, and then it has no lines */
	time_t modified;
	size_t line_count;

	/* Private. */
	struct buffer text;
	ARRAY(size_t) ends;
};

/* Looks for ever shorter tails of the path in each of `folders`, and then at the path itself. */
void source_file_init(struct source_file *file, const char *path,
		      const struct string_list *folders);
void source_file_release(struct source_file *file);

/* Whether it has changed since the binary, which may be NULL, was built. */
bool source_file_is_newer(const struct source_file *file, const char *binary);

/* Counted from 1, with tabs as spaces. Empty if there is no such line. */
struct span source_file_line(const struct source_file *file, uint64_t number);
