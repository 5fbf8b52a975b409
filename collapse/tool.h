/* What the programs that read profiles and write one result have in common:
 *
 *	struct tool tool = {0};
 *	... options_parse(), with tool_groups() ...
 *	bool ok = tool_open(&tool) && tool_read(&tool, arguments);
 *	... write tool.profile to tool.output ...
 *	return tool_finish(&tool, ok);
 */
#pragma once

#include "collapse/analysis/filter.h"
#include "collapse/collapse.h"
#include "core/io/output.h"

struct tool {
	struct collapse_options reading;
	struct filter_options filter;
	const char *output_path;

	struct output *output;
	struct profile *profile;
	struct error err;

	/* Private. */
	ARRAY(struct option_group) groups;
	struct arena titles;
};

/* Adds a group of the program's own. These come first. */
void tool_add_group(struct tool *tool, const char *title, const struct option_spec *options,
		    void *settings);
/* Completes the groups with -o and the options for reading. If the program has set a format,
 * other formats' flags are left out. */
const struct option_group *tool_groups(struct tool *tool);

bool tool_open(struct tool *tool);
/* Reads and merges the operands, and then does as tool_accept(). */
bool tool_read(struct tool *tool, struct arguments arguments);
/* Takes a profile, filters it and prints its notes. NULL stands for a failure in `tool->err`. */
bool tool_accept(struct tool *tool, struct profile *profile);
/* Commits the output, or reports `tool->err`. Releases everything and gives the exit status. */
int tool_finish(struct tool *tool, bool ok);

/* All those steps, for a program that writes folded stacks. */
int tool_fold(struct tool *tool, struct arguments arguments);
