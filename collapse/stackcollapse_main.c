/* stackcollapse, and under the name stackcollapse-NAME the program for each row of formats.def. */
#include "collapse/folded_write.h"
#include "collapse/format.h"
#include "core/diag.h"

struct option_groups {
	struct option_group *items;
	size_t count;
	size_t capacity;
};

static const struct option_spec output_options[] = {
	{"output", 'o', OPTION_PATH, 0, "FILE", "write to FILE instead of stdout"},
	{0},
};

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

static int fold(struct arguments arguments, const struct collapse_options *options,
		const char *output_path)
{
	struct error err;
	struct output *output = output_open(output_path, 0, &err);
	struct profile *profile =
		output ? collapse_files(arguments.operands, arguments.operand_count, options, &err)
		       : NULL;
	if (!profile) {
		output_discard(output);
		return diag_fail(&err);
	}
	collapse_print_notes(profile);
	folded_write(profile, output);
	profile_free(profile);
	return output_commit(output, &err) ? EXIT_OK : diag_fail(&err);
}

int main(int argc, char **argv)
{
	const struct format *only = format_of_program(argv[0]);
	struct collapse_options options = {.format = only};
	const char *output_path = NULL;
	struct arena texts = {0};
	struct buffer text = {0};

	struct option_groups groups = {0};
	ARRAY_PUSH(&groups, (struct option_group){"Output", output_options, &output_path});
	ARRAY_PUSH(&groups, (struct option_group){"Input", collapse_option_table, &options});
	for (const struct format *const *format = formats; *format; format++) {
		if (!(*format)->options || (only && only != *format))
			continue;
		text.len = 0;
		buffer_printf(&text, "For %s", (*format)->summary);
		const char *title = arena_copy(&texts, buffer_span(&text)).ptr;
		ARRAY_PUSH(&groups, (struct option_group){title, (*format)->options, &options});
	}
	ARRAY_PUSH(&groups, (struct option_group){0});

	text.len = 0;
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
		.groups = groups.items,
		.examples = only ? examples : general_examples,
	};
	struct arguments arguments = options_parse(&program, argc, argv);
	int status = fold(arguments, &options, output_path);

	collapse_options_release(&options);
	arena_release(&texts);
	buffer_release(&text);
	free(groups.items);
	free(summary);
	free(name);
	return status;
}
