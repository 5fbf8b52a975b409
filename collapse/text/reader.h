/* What a format's read() works with: the input, the profile to fill, and the folding rules that
 * all formats share. */
#pragma once

#include "collapse/text/options.h"
#include "core/io/input.h"
#include "core/profile/profile.h"

struct reader {
	struct input *input;
	struct profile *profile;
	const struct collapse_options *options;

	/* Private. */
	struct reader_cache *cache;
	uint64_t skipped_count, first_skipped_line;
	struct buffer first_skipped;
	bool name_too_long;
};

void reader_init(struct reader *reader, struct input *input, struct profile *profile,
		 const struct collapse_options *options);
void reader_release(struct reader *reader);
/* Adds the stacks and skipped lines of a reader that took another part of the same input. */
void reader_merge(struct reader *into, const struct reader *from);

/* Each works once per distinct text, so call them for every frame. A name over MAX_NAME_BYTES
 * fails the whole read afterwards. For text to be kept as it is, use profile_name(). */

/* Demangles the symbols in `text`, unless --no-demangle, and changes nothing else. */
name_id reader_label(struct reader *reader, struct span text);
/* A native symbol: loses its offset and argument list, and is demangled. A "module`" prefix
 * stays. */
name_id reader_symbol(struct reader *reader, struct span text);
/* The root frame of a thread, with spaces as `_`. Marks the profile as rooted at threads. */
name_id reader_thread(struct reader *reader, struct span text);

/* Counts a line that is not part of the format, for one note at the end. */
void reader_skip(struct reader *reader, uint64_t line_number, struct span line);
/* Sets "FILE:LINE: cause", or "FILE: cause" for line 0, and evaluates to false. */
#define reader_fail(reader, err, line_number, ...) \
	(reader_set_error(reader, err, line_number, __VA_ARGS__), error_result())
void reader_set_error(const struct reader *reader, struct error *err, uint64_t line_number,
		      const char *format, ...) __attribute__((format(printf, 4, 5)));
