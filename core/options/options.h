/* Command lines. One table per group of options drives parsing, --help, the man page and shell
 * completions. A library exports the table for its own settings struct, and a program lists the
 * groups that it takes. Every program gets -h, --help, -V, --version, -q, -v, --completions SHELL
 * and --man. Values are pointers into argv. */
#pragma once

#include "core/base/error.h"
#include "core/base/memory.h"
#include "core/base/span.h"

#include <stdint.h>

/* Release with free(list.items). */
struct string_list {
	const char **items;
	size_t count;
	size_t capacity;
};

static inline bool string_list_has(const struct string_list *list, struct span text)
{
	for (size_t i = 0; i < list->count; i++)
		if (span_is(text, list->items[i]))
			return true;
	return false;
}

/* With the type of the field that each sets. */
enum option_kind {
	OPTION_FLAG,	 /* bool, to true */
	OPTION_TEXT,	 /* const char * */
	OPTION_PATH,	 /* const char *; shells complete file names */
	OPTION_LIST,	 /* struct string_list; may be repeated */
	OPTION_UNSIGNED, /* unsigned */
	OPTION_NUMBER,	 /* double; finite and not negative */
	OPTION_DURATION, /* uint64_t nanoseconds, from "10s", "250ms", "2m", "1h" or bare seconds */
	OPTION_CHOICE,	 /* an int or enum: the index in `choices` */
	OPTION_CUSTOM,	 /* whatever `parse` takes */
};

/* A table ends with a row whose name is NULL. */
struct option_spec {
	/* Without dashes. Other spellings follow after `|`: "inverted|icicle". */
	const char *name;
	char letter;
	enum option_kind kind;
	size_t offset;	   /* of the field in the group's settings */
	const char *value; /* shown in help, as in "FILE"; NULL if the option takes none */
	const char *help;
	const char *const *choices; /* ends with NULL; also completes an OPTION_CUSTOM */
	/* The value can only be given as --name=VALUE, though digits may follow an OPTION_UNSIGNED.
	 * Without one, this text is used. */
	const char *implied;
	/* `text` is NULL if the option takes none. The message is prefixed with the option. */
	bool (*parse)(void *field, const char *text, struct error *err);
};

/* Where two groups have the same name or letter, the earlier one keeps it. */
struct option_group {
	const char *title;
	const struct option_spec *options;
	void *settings;
	/* Optional: set to the name of an option of this group that was given. */
	struct span *given;
};

struct program_example {
	const char *command;
	const char *purpose;
};

struct program {
	const char *name;
	const char *summary;			/* one line, lower case, no full stop */
	const char *usage;			/* what follows the name; one form a line */
	const char *description;		/* paragraphs, separated by blank lines */
	const struct option_group *groups;	/* ends with a row of zeros */
	const struct program_example *examples; /* ends with a row of zeros */
	bool takes_command;			/* what follows `--` is a command, not operands */
	/* Optional: the options that most people need, separated by spaces. -h lists just these. */
	const char *common_options;
};

struct arguments {
	char **operands; /* within argv, which is reordered */
	size_t operand_count;
	char **command; /* ends with NULL; NULL if there was no `--` */
};

/* Fills the groups' settings. Exits after --help and its kin, and with EXIT_USAGE on a mistake,
 * which includes naming one file as both input and output. */
struct arguments options_parse(const struct program *program, int argc, char **argv);
/* Reports a mistake that only the program can see, and exits with EXIT_USAGE. */
_Noreturn void options_fail(const struct program *program, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
