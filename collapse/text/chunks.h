/* Reads a text format on several threads. The input, file or pipe, is cut into chunks of whole
 * records. Each thread folds the chunks that it takes into a profile of its own, and the profiles
 * are merged at the end, so the result depends neither on the threads nor on the cuts. */
#pragma once

#include "collapse/text/reader.h"

struct chunk {
	struct span text; /* whole lines; the last ends in LF too */
	/* The parser adds one as it starts each line, and passes it to reader_skip(). Only the
	 * driver can turn it into a line number. */
	uint64_t line;
	/* Set by the parser to stop at `line`, with this as the cause. A literal. */
	const char *failure;
};

struct chunk_parser {
	/* Makes a thread's state. `first` is that of the first thread, or NULL for that thread. */
	void *(*open)(struct reader *reader, const void *first);
	/* `text` is whole lines. Gives the last offset in it, if any, at which the parser is
	 * certain to be between records; otherwise 0. */
	size_t (*last_boundary)(struct span text);
	void (*parse)(void *state, struct chunk *chunk);
	/* Optional. One thread reads alone, in order, until this is true: for what the start of the
	 * input decides. */
	bool (*settled)(const void *state);
	/* Optional. Adds what another thread has counted, apart from its reader and profile. */
	void (*merge)(void *first, const void *other);
	/* Optional. Called on the first state, once all are merged. */
	bool (*finish)(void *first, struct error *err);
	void (*close)(void *state);
};

bool chunks_read(struct reader *reader, const struct chunk_parser *parser, struct error *err);
