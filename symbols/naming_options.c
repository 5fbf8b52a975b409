#include "symbols/naming_options.h"

const struct option_spec naming_option_table[] = {
	{"threads", 0, OPTION_FLAG, offsetof(struct naming_options, include_tid), NULL,
	 "keep threads apart, even those with the same name"},
	{"skip-after", 0, OPTION_LIST, offsetof(struct naming_options, skip_after), "FUNCTION",
	 "leave out the callers of FUNCTION; may be repeated"},
	{0},
};

#define FIELD(name) offsetof(struct symbol_options, name)

const struct option_spec symbol_option_table[] = {
	{"symfs", 0, OPTION_PATH, FIELD(symfs), "DIR",
	 "look for binaries under DIR, a copy of the recorded machine's files"},
	{"debug-dir", 0, OPTION_LIST, FIELD(debug_dirs), "DIR",
	 "look for debug files and unstripped binaries in DIR too; may be repeated"},
	{"kallsyms", 0, OPTION_PATH, FIELD(kallsyms), "FILE",
	 "name kernel functions from this copy of /proc/kallsyms"},
	{"no-inline", 0, OPTION_FLAG, FIELD(no_inline), NULL,
	 "count inlined functions in their callers"},
	{"lines", 0, OPTION_FLAG, FIELD(lines), NULL, "add the source file and line to each frame"},
	{"instances", 0, OPTION_FLAG, FIELD(instances), NULL,
	 "keep the instances of a generic function apart, and overloads too"},
	{"split-unnamed", 0, OPTION_FLAG, FIELD(split_unnamed), NULL,
	 "keep functions that have no name apart, as in [app+0x1c40]"},
	{0},
};

void naming_options_release(struct naming_options *options)
{
	free(options->skip_after.items);
	free(options->symbols.debug_dirs.items);
	options->skip_after = options->symbols.debug_dirs = (struct string_list){0};
}

bool naming_skips_after(const struct naming_options *options, struct span function)
{
	return function.len && string_list_has(&options->skip_after, function);
}
