/* What `flamegraph` and `cargo flamegraph` share, from the options to the exit status:
 *
 *	struct command command;
 *	command_init(&command, recording);
 *	... put the program's own groups first, then command.groups; options_parse() ...
 *	command.record.command = ...;
 *	command_check(&command, &err), or else options_fail();
 *	status = command_run(&command);
 *	command_release(&command);
 */
#pragma once

#include "collapse/analysis/filter.h"
#include "collapse/diff.h"
#include "collapse/push/pusher.h"
#include "flamegraph/picture/render.h"
#include "record/record.h"

#define COMMAND_MAX_GROUPS 18

/* It points into itself, so it must not move. */
struct command {
	struct option_group groups[COMMAND_MAX_GROUPS]; /* ends with a row of zeros */
	bool recording;
	char **inputs; /* set by the program, unless it records */
	size_t input_count;

	const char *output_path, *post_process;
	char *perf_data;
	bool open, diff;
	struct span recording_flag; /* one that was given, if any */
	struct record_options record;
	struct push_options push;
	struct collapse_options reading;
	struct diff_options difference;
	struct filter_options filter;
	struct render_options render;
};

/* `recording` decides what -c means, and where the picture goes by default. */
void command_init(struct command *command, bool recording);
/* Adds the groups for reading files, which only `flamegraph` does. */
void command_add_input_groups(struct command *command);
void command_release(struct command *command);

/* Fills in the defaults that depend on other options. False on a mistake of usage. */
bool command_check(struct command *command, struct error *err);
/* Records or reads, draws, and prints what there is to say. Returns the exit status. */
int command_run(struct command *command);
