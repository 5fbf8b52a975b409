/* Reads an input line by line:
 *
 *	struct lines lines = {.input = input};
 *	for (struct span line; lines_next(&lines, &line);)
 *		...
 *	return lines_finish(&lines, err);
 */
#pragma once

#include "core/io/input.h"

struct lines {
	struct input *input;
	uint64_t number; /* of the line last returned, from 1 */

	/* Private. */
	struct buffer text;
	size_t start;
	bool ended, failed;
	struct error error;
};

/* A line without its LF or CRLF, borrowed until the next call. False at the end or on failure. */
bool lines_next(struct lines *lines, struct span *line);
/* Frees the memory; false, with `err` set, if reading had failed. Otherwise leaves `err` alone. */
bool lines_finish(struct lines *lines, struct error *err);
