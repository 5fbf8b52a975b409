#include "collapse/tool.h"

static const struct option_spec options[] = {
	{"indirect", 0, OPTION_FLAG, 0, NULL, "also fold a;b;a;c into a;c"},
	{0},
};

static const struct program_example examples[] = {
	{"stackcollapse-recursive app.folded | flamegraph > app.svg",
	 "draw each recursive function as one frame"},
	{0},
};

int main(int argc, char **argv)
{
	struct tool tool = {0};
	bool indirect = false;
	tool_add_group(&tool, "Folding", options, &indirect);
	const struct program program = {
		.name = "stackcollapse-recursive",
		.summary = "fold the frames of a function that calls itself into one",
		.usage = "[OPTIONS] [FILE...]",
		.description =
			"Reads profiles of any format, or stdin, and writes folded stacks in "
			"which a;a;a;b has become a;b. No weight is lost.",
		.groups = tool_groups(&tool),
		.examples = examples,
	};
	struct arguments arguments = options_parse(&program, argc, argv);
	tool.filter.recursion = indirect ? RECURSION_FOLD_ALL : RECURSION_FOLD_DIRECT;
	return tool_fold(&tool, arguments);
}
