/* The weight of each source line.
 *
 * A sample counts once for a function, at the innermost place where its stack is in that function.
 * So a line carries what it calls, and a function's lines add up to its total. */
#pragma once

#include "core/profile/profile.h"

struct hot_line {
	name_id owner;
	uint32_t line;
	const char *file; /* the profile's; NULL if unknown */
	struct weight total, self;
};

/* By owner, file and line. Release with free(lines.items). */
struct hot_lines {
	struct hot_line *items;
	size_t count;
	size_t capacity;
};

/* `owners` gives for each name its function, as collapse/analysis/functions.h does. With NULL each
 * name is its own. Frames without a line are passed over. */
struct hot_lines hot_lines_of(const struct profile *profile, const name_id *owners);
/* NULL if the owner has no lines. */
const struct hot_line *hot_lines_hottest(const struct hot_lines *lines, name_id owner);

/* Sets the file and line of each name to its hottest. */
void hot_lines_mark(struct profile *profile);
