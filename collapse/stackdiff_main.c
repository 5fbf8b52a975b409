#include "collapse/diff.h"
#include "collapse/export/folded_write.h"
#include "collapse/tool.h"

static const struct program_example examples[] = {
	{"stackdiff old.folded new.folded | flamegraph > change.svg", "draw what changed"},
	{"stackdiff --normalize old.data new.data | stackreport",
	 "list the functions whose share changed most"},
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
			"which flamegraph draws as a differential graph.",
		.groups = tool_groups(&tool),
		.examples = examples,
	};
	struct arguments arguments = options_parse(&program, argc, argv);
	if (arguments.operand_count != 2)
		options_fail(&program, "two profiles are needed, BEFORE and AFTER");

	filter_warn_of_idle_rules(&tool.filter);
	bool ok = tool_open(&tool) &&
		  tool_accept(&tool, diff_files(arguments.operands[0], arguments.operands[1],
						&tool.reading, &options, &tool.err));
	if (ok) {
		diff_warn_if_disjoint(tool.profile);
		folded_write(tool.profile, tool.output);
	}
	return tool_finish(&tool, ok);
}
