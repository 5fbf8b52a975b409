#include "collapse/tool.h"

static const struct program_example examples[] = {
	{"stackfilter host*.folded > fleet.folded", "merge profiles"},
	{"stackfilter --own-code --merge-threads perf.data > own.folded",
	 "fold a program's stacks without its runtime"},
	{"stackfilter --reroot parse --fold-recursion app.folded", "look at one function"},
	{"stackfilter --drop 'epoll_wait|futex' --hide '^serde' app.folded",
	 "leave out waiting, and a library's frames"},
	{0},
};

int main(int argc, char **argv)
{
	struct tool tool = {0};
	tool_add_group(&tool, "Filters", filter_option_table, &tool.filter);
	const struct program program = {
		.name = "stackfilter",
		.summary = "merge profiles, select stacks and hide frames",
		.usage = "[OPTIONS] [FILE...]",
		.description =
			"Reads profiles of any format, or stdin, merges them and writes folded "
			"stacks. Only --keep, --drop and --reroot take weight away.\n\n"
			"A REGEX is Perl-compatible and may match any part of a name. Each such "
			"option may be repeated, and sees the names as they were read. flamegraph, "
			"stackreport, stackdiff and stackexport take the same filters.",
		.groups = tool_groups(&tool),
		.examples = examples,
	};
	return tool_fold(&tool, options_parse(&program, argc, argv));
}
