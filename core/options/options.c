#include "core/options/options.h"

#include "core/base/diag.h"
#include "core/base/self.h"
#include "core/io/output.h"
#include "core/options/option_files.h"
#include "core/options/option_index.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>

struct standard_settings {
	bool help, usage, version, quiet, verbose, man;
	int shell;
};

static const char *const shells[] = {"bash", "zsh", "fish", NULL};

#define FIELD(name) offsetof(struct standard_settings, name)
static const struct option_spec standard_options[] = {
	{"quiet", 'q', OPTION_FLAG, FIELD(quiet), NULL, "print errors only"},
	{"verbose", 'v', OPTION_FLAG, FIELD(verbose), NULL, "print more about what is done"},
	{"usage", 'h', OPTION_FLAG, FIELD(usage), NULL, "print the most common options"},
	{"help", 0, OPTION_FLAG, FIELD(help), NULL, "print all options"},
	{"version", 'V', OPTION_FLAG, FIELD(version), NULL, "print the version"},
	{"completions", 0, OPTION_CHOICE, FIELD(shell), "SHELL", "print completions for a shell",
	 shells},
	{"man", 0, OPTION_FLAG, FIELD(man), NULL, "print the manual page"},
	{0},
};

struct parser {
	struct option_index index;
	char **next; /* the rest of argv */
	bool after_operand;
	ARRAY(struct option_file) files;
};

_Noreturn void options_fail(const struct program *program, const char *format, ...)
{
	struct buffer message = {0};
	va_list arguments;
	va_start(arguments, format);
	buffer_vprintf(&message, format, arguments);
	va_end(arguments);
	diag_error("%s\nSee `%s --help`.", buffer_string(&message), program->name);
	buffer_release(&message);
	_Exit(EXIT_USAGE);
}

/* Sets `*rest` to what follows the number. */
static bool parse_number(const char *text, double *number, struct span *rest)
{
	char *end;
	*number = strtod(text, &end);
	*rest = span_of(end);
	return end != text && isfinite(*number) && *number >= 0;
}

static bool parse_duration(const char *text, uint64_t *duration_ns, struct error *err)
{
	static const struct {
		const char *suffix;
		double ns;
	} units[] = {{"", 1e9},	  {"s", 1e9},	 {"ms", 1e6},	{"us", 1e3},
		     {"m", 60e9}, {"min", 60e9}, {"h", 3600e9}, {"d", 86400e9}};
	double number;
	struct span suffix;
	bool valid = parse_number(text, &number, &suffix);
	for (size_t i = 0; valid && i < COUNT_OF(units); i++) {
		if (span_is(suffix, units[i].suffix) && number * units[i].ns < 0x1p62) {
			*duration_ns = llround(number * units[i].ns);
			return true;
		}
	}
	return error_set(err, "'%s' is not a duration such as 500ms, 10s, 2m or 1h", text);
}

static bool parse_choice(const struct option_spec *spec, const char *text, int *choice,
			 struct error *err)
{
	for (int i = 0; spec->choices[i]; i++) {
		if (strcmp(spec->choices[i], text) == 0) {
			*choice = i;
			return true;
		}
	}
	struct buffer choices = {0};
	option_add_choices(&choices, spec);
	error_format(err, 0, "'%s' is not one of %s", text, buffer_string(&choices));
	buffer_release(&choices);
	return false;
}

static bool store_value(const struct option_spec *spec, void *field, const char *text,
			struct error *err)
{
	uint64_t count;
	struct span rest;
	switch (spec->kind) {
	case OPTION_LIST:
		ARRAY_PUSH((struct string_list *)field, text);
		return true;
	case OPTION_UNSIGNED:
		if (!span_to_u64(span_of(text), &count) || count > UINT_MAX)
			return error_set(err, "'%s' is not a whole number from 0 to %u", text,
					 UINT_MAX);
		*(unsigned *)field = count;
		return true;
	case OPTION_NUMBER:
		return (parse_number(text, field, &rest) && !rest.len) ||
		       error_set(err, "'%s' is not a number of 0 or more", text);
	case OPTION_DURATION:
		return parse_duration(text, field, err);
	case OPTION_CHOICE:
		return parse_choice(spec, text, field, err);
	default:
		*(const char **)field = text;
		return true;
	}
}

/* `-o --open` has lost its value; it does not name a file. */
static bool is_long_option(const struct parser *parser, const char *word)
{
	struct span rest = span_of(word);
	return span_eat(&rest, "--") &&
	       (!rest.len || option_index_find(&parser->index, span_cut(&rest, '=')));
}

/* `text` is the value that was joined to the option, or NULL. */
static void apply(struct parser *parser, const struct option_entry *entry, struct span name,
		  const char *text)
{
	const struct option_spec *spec = entry->spec;
	const struct program *program = parser->index.program;
	if (text && !spec->value)
		options_fail(program, "--%.*s takes no value", SPAN_ARG(name));
	if (!text && option_needs_value(spec)) {
		text = *parser->next++;
		if (!text || is_long_option(parser, text))
			options_fail(program, "--%.*s needs a value: %s", SPAN_ARG(name),
				     spec->value);
	}
	if (!text && spec->kind == OPTION_UNSIGNED && span_is_digits(span_of(*parser->next)))
		text = *parser->next++;
	text = text ? text : spec->implied;

	if (spec->value && strcmp(spec->value, "FILE") == 0)
		ARRAY_PUSH(&parser->files, (struct option_file){spec, name, text});
	if (entry->group->given)
		*entry->group->given = name;
	void *field = (char *)entry->group->settings + spec->offset;
	struct error err;
	if (spec->kind == OPTION_FLAG)
		*(bool *)field = true;
	else if (spec->kind == OPTION_CUSTOM ? !spec->parse(field, text, &err)
					     : !store_value(spec, field, text ? text : "", &err))
		options_fail(program, "--%.*s: %s", SPAN_ARG(name), err.message);
}

static _Noreturn void fail_unknown(const struct parser *parser, struct span typed, struct span name)
{
	struct span meant = name.len > 1 ? option_index_suggest(&parser->index, name) : SPAN("");
	bool may_be_commands = parser->index.program->takes_command && parser->after_operand;
	if (meant.len)
		options_fail(parser->index.program, "unknown option %.*s; did you mean --%.*s?%s",
			     SPAN_ARG(typed), SPAN_ARG(meant),
			     may_be_commands
				     ? " A command to run, with its own options, goes after --"
				     : "");
	options_fail(parser->index.program, "unknown option %.*s%s", SPAN_ARG(typed),
		     parser->index.program->takes_command
			     ? "; a command to run, with its own options, goes after --"
			     : "");
}

static void parse_letters(struct parser *parser, const char *word)
{
	for (const char *at = word + 1; *at; at++) {
		const struct option_entry *entry = option_index_find_letter(&parser->index, *at);
		if (!entry)
			fail_unknown(parser, span_of(word), span_of(word + 1));
		if (entry->spec->value && at[1]) {
			apply(parser, entry, entry->names[0], at + 1 + (at[1] == '='));
			return;
		}
		apply(parser, entry, entry->names[0], NULL);
	}
}

static void parse_option(struct parser *parser, const char *word)
{
	const char *equals = strchr(word, '=');
	struct span typed = span_take(span_of(word), equals ? (size_t)(equals - word) : SIZE_MAX);
	bool two_dashes = word[1] == '-';
	struct span name = span_drop(typed, 1 + two_dashes);
	/* The Perl scripts also take long options with one dash. */
	const struct option_entry *entry = option_index_find(&parser->index, name);
	if (entry && (two_dashes || name.len > 2))
		apply(parser, entry, name, equals ? equals + 1 : NULL);
	else if (two_dashes)
		fail_unknown(parser, typed, name);
	else
		parse_letters(parser, word);
}

/* Prints and exits, if the program was asked about itself. */
static void answer(const struct option_index *index, const struct standard_settings *asked)
{
	static void (*const completers[])(struct buffer *, const struct option_index *) = {
		option_write_bash, option_write_zsh, option_write_fish};
	if (!asked->help && !asked->usage && !asked->version && !asked->man && asked->shell < 0)
		return;
	struct error err;
	struct output *output = output_open(NULL, 0, &err);
	if (!output)
		_Exit(diag_fail(&err));
	struct buffer *out = output_buffer(output);
	if (asked->usage && !asked->help && index->program->common_options)
		option_write_short_help(out, index);
	else if (asked->help || asked->usage)
		option_write_help(out, index);
	else if (asked->version)
		buffer_printf(out, "%s (flamekit) %s\n", index->program->name, self_version());
	else if (asked->man)
		option_write_man_page(out, index);
	else
		completers[asked->shell](out, index);
	_Exit(output_commit(output, &err) ? EXIT_OK : diag_fail(&err));
}

struct arguments options_parse(const struct program *program, int argc, char **argv)
{
	diag_set_program(program->name);
	struct standard_settings standard = {.shell = -1};
	struct option_group standard_group = {"General", standard_options, &standard};
	struct parser parser = {.next = argv + (argc > 0)};
	option_index_init(&parser.index, program, &standard_group);

	struct arguments arguments = {.operands = parser.next};
	bool options_ended = false;
	while (*parser.next && !arguments.command) {
		char *word = *parser.next++;
		if (options_ended || word[0] != '-' || !word[1])
			arguments.operands[arguments.operand_count++] = word;
		else if (strcmp(word, "--") != 0)
			parse_option(&parser, word);
		else if (program->takes_command)
			arguments.command = parser.next;
		else
			options_ended = true;
		parser.after_operand = arguments.operand_count > 0;
		answer(&parser.index, &standard);
	}
	diag_set_level(standard.quiet ? DIAG_QUIET : standard.verbose ? DIAG_VERBOSE : DIAG_NORMAL);
	struct error err;
	if (!option_files_check(parser.files.items, parser.files.count, &arguments, &err))
		options_fail(program, "%s", err.message);
	free(parser.files.items);
	option_index_release(&parser.index);
	return arguments;
}
