#include "collapse/diff.h"
#include "collapse/export/folded_write.h"
#include "collapse/tool.h"

static const struct program_example examples[] = {
	{"stackdiff old.data new.data > change.folded", "write both weights of each stack"},
	{"stackdiff --normalize old.data new.data > shares.folded",
	 "the same, with the earlier ones scaled to the later total"},
	{0},
};

int main(int argc, char **argv)
{
	struct tool tool = {0};
	struct diff_options options = {0};
	tool_add_group(&tool, "Comparing", diff_option_table, &options);
	tool_add_group(&tool, "Filters", filter_option_table, &tool.filter);
	const struct program program = {
		.name = "stackdiff",
		.summary = "compare two profiles",
		.usage = "[OPTIONS] BEFORE AFTER",
		.description =
			"Reads two profiles of any format, of which one may be - for stdin. Writes "
			"every stack of either with both its weights, as in \"main;parse 12 9\", "
			"for other tools. That text keeps neither units nor runs, nor whose code a "
			"frame is; `flamegraph --diff` and `stackreport --diff` keep all three.",
		.groups = tool_groups(&tool),
		.examples = examples,
	};
	struct arguments arguments = options_parse(&program, argc, argv);
	if (!diff_check_operands(arguments.operands, arguments.operand_count, &tool.err))
		options_fail(&program, "%s", tool.err.message);

	filter_warn_of_idle_rules(&tool.filter);
	bool ok = tool_open(&tool) &&
		  tool_accept(&tool, diff_files(arguments.operands, arguments.operand_count,
						&tool.reading, &options, &tool.err));
	if (ok) {
		diff_warn_if_disjoint(tool.profile);
		folded_write(tool.profile, tool.output);
	}
	return tool_finish(&tool, ok);
}
