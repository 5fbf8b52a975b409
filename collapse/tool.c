#include "collapse/tool.h"

#include "collapse/export/folded_write.h"
#include "collapse/formats/format.h"
#include "core/base/diag.h"
#include "core/base/malloc_tuning.h"

static const struct option_spec output_options[] = {
	{"output", 'o', OPTION_PATH, 0, "FILE", "write to FILE instead of stdout"},
	{0},
};

void tool_add_group(struct tool *tool, const char *title, const struct option_spec *options,
		    void *settings)
{
	ARRAY_PUSH(&tool->groups, (struct option_group){title, options, settings});
}

const struct option_group *tool_groups(struct tool *tool)
{
	const struct format *only = tool->reading.format;
	tool_add_group(tool, "Output", output_options, &tool->output_path);
	tool_add_group(tool, "Input", collapse_option_table, &tool->reading);
	for (const struct format *const *format = formats; *format; format++) {
		if (!(*format)->options || (only && only != *format))
			continue;
		char *title = mem_format("For %s", (*format)->summary);
		tool_add_group(tool, arena_copy(&tool->titles, span_of(title)).ptr,
			       (*format)->options, &tool->reading);
		free(title);
	}
	if (only == &format_perf_data)
		tool_add_group(tool, "For perf's samples", format_perf.options, &tool->reading);
	if (!only || only->reads_binaries)
		tool_add_group(tool, "Symbols, for a profile that holds addresses",
			       symbol_option_table, &tool->reading.naming.symbols);
	tool_add_group(tool, NULL, NULL, NULL);
	return tool->groups.items;
}

bool tool_open(struct tool *tool)
{
	malloc_tune_for_burst();
	tool->output = output_open(tool->output_path, 0, &tool->err);
	return tool->output;
}

bool tool_read(struct tool *tool, struct arguments arguments)
{
	return tool_accept(tool, collapse_files(arguments.operands, arguments.operand_count,
						&tool->reading, &tool->err));
}

bool tool_accept(struct tool *tool, struct profile *profile)
{
	tool->profile = profile ? filter_apply(profile, &tool->filter, &tool->err) : NULL;
	if (tool->profile)
		collapse_print_notes(tool->profile);
	return tool->profile;
}

int tool_finish(struct tool *tool, bool ok)
{
	if (ok)
		ok = output_commit(tool->output, &tool->err);
	else
		output_discard(tool->output);
	profile_free(tool->profile);
	filter_options_release(&tool->filter);
	collapse_options_release(&tool->reading);
	arena_release(&tool->titles);
	free(tool->groups.items);
	return ok ? EXIT_OK : diag_fail(&tool->err);
}

int tool_fold(struct tool *tool, struct arguments arguments)
{
	filter_warn_of_idle_rules(&tool->filter);
	bool ok = tool_open(tool) && tool_read(tool, arguments);
	if (ok)
		folded_write(tool->profile, tool->output);
	return tool_finish(tool, ok);
}
