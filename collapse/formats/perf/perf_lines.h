/* The cache of perf's frame lines. One thread at a time.
 *
 * It starts as a line_cache. A large program has many times more addresses than functions, and
 * their lines soon outgrow the processor's cache. From then on, lines that differ only in address
 * and offset share an entry, whose text has zero for both. That makes each comparison dearer and
 * the table far smaller. */
#pragma once

#include "collapse/formats/perf/perf_syntax.h"
#include "collapse/text/line_cache.h"

/* All zeros is empty. */
struct perf_lines {
	struct line_cache cache;
	size_t sharable_bytes; /* of the lines that are laid out as perf does it */
	bool by_function;
	/* What perf_lines_find() last looked for. */
	struct span key;
	uint32_t offset_at;
	struct buffer scratch;
};

/* As line_cache_push_known(). */
struct span perf_lines_push_known(struct perf_lines *lines, struct line_stack *stack,
				  struct span text);

/* `text` is the line that `frame` was parsed from, or any other key that does not start with a
 * tab. NULL if it is new, and then it must be added next. */
struct cached_line *perf_lines_find(struct perf_lines *lines, struct span text,
				    const struct perf_frame *frame);
struct cached_line *perf_lines_add(struct perf_lines *lines, const name_id *names,
				   size_t name_count);

/* As line_cache_trim(). `addresses_matter` if a frame's name may hold its address. */
void perf_lines_trim(struct perf_lines *lines, bool addresses_matter);
void perf_lines_release(struct perf_lines *lines);
