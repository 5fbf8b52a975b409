/* stackcollapse, and under the name stackcollapse-NAME the program for each row of formats.def. */
#include "collapse/formats/format.h"
#include "collapse/tool.h"

static const struct program_example general_examples[] = {
	{"perf script | stackcollapse > app.folded", "fold whatever arrives"},
	{"stackcollapse monday.txt.gz tuesday.data", "merge two profiles of different formats"},
	{0},
};

static const struct format *format_of_program(const char *argv0)
{
	struct span name = span_base_name(span_of(argv0));
	return span_eat(&name, "stackcollapse-") ? format_named(name.ptr) : NULL;
}

int main(int argc, char **argv)
{
	const struct format *only = format_of_program(argv[0]);
	struct tool tool = {.reading.format = only};
	struct buffer text = {0};
	buffer_add_string(&text,
			  "Reads the files, or stdin, and writes one sorted line per distinct "
			  "stack, as in \"main;parse 12\". Several files are merged. They may "
			  "be compressed with gzip or zstd. Lines that are not part of the "
			  "format are counted and reported.");
	if (!only) {
		buffer_add_string(&text, "\n\nThe format is detected from the content: ");
		format_add_names(&text);
		buffer_add_char(&text, '.');
	}
	char *name =
		only ? mem_format("stackcollapse-%s", only->name) : mem_strdup("stackcollapse");
	char *summary = mem_format("fold %s", only ? only->summary : "a profile of any format");
	const struct program_example examples[] = {{only ? only->example : NULL, summary}, {0}};
	const struct program program = {
		.name = name,
		.summary = summary,
		.usage = "[OPTIONS] [FILE...]",
		.description = buffer_string(&text),
		.groups = tool_groups(&tool),
		.examples = only ? examples : general_examples,
	};
	int status = tool_fold(&tool, options_parse(&program, argc, argv));
	buffer_release(&text);
	free(summary);
	free(name);
	return status;
}
