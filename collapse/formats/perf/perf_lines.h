/* The cache of perf's frame lines. One thread at a time.
 *
 * Lines that differ only in address and offset share an entry in `functions`, whose text has zero
 * for both, so that a name is spelt once. At first each line also has a copy in `whole`, where it
 * is quicker to compare. A large program has many times more addresses than functions, and the
 * copies soon outgrow the processor's cache; from then on, none are made. */
#pragma once

#include "collapse/formats/perf/perf_syntax.h"
#include "collapse/text/line_cache.h"

/* All zeros is empty. */
struct perf_lines {
	bool addresses_matter; /* set it first if a frame's name may hold its address */
	struct line_cache whole, functions;
	size_t copied_bytes;
	struct cached_line **guesses; /* by address; NULL while there are copies */
	/* What perf_lines_find() last looked for. It has a key unless `offset_at` is 0. */
	struct span text;
	struct buffer key;
	uint32_t offset_at;
};

/* As line_cache_push_known(). */
struct span perf_lines_push_known(struct perf_lines *lines, struct line_stack *stack,
				  struct span text);

/* `text` is the line that `frame` was parsed from, or any other key that does not start with a
 * tab. NULL if it is new, and then it must be added next. */
struct cached_line *perf_lines_find(struct perf_lines *lines, struct span text,
				    const struct perf_frame *frame);
struct cached_line *perf_lines_add(struct perf_lines *lines, const name_id *names,
				   size_t name_count, bool ends_stack);

/* As line_cache_trim(). */
void perf_lines_trim(struct perf_lines *lines);
void perf_lines_release(struct perf_lines *lines);
