/* A program's options as one list, with clashes between its groups resolved. Shared by the parser
 * and by what describes a program: help, the man page and completions. */
#pragma once

#include "core/base/buffer.h"
#include "core/options/options.h"

#define OPTION_MAX_NAMES 6

struct option_entry {
	const struct option_spec *spec;
	const struct option_group *group;
	/* The spellings that no earlier option has taken; at least one name. */
	struct span names[OPTION_MAX_NAMES];
	size_t name_count;
	char letter;
};

struct option_index {
	const struct program *program;
	ARRAY(struct option_entry) entries;
};

/* `standard` comes after the program's own groups. */
void option_index_init(struct option_index *index, const struct program *program,
		       const struct option_group *standard);
void option_index_release(struct option_index *index);

/* Each gives NULL if there is none. */
const struct option_entry *option_index_find(const struct option_index *index, struct span name);
const struct option_entry *option_index_find_letter(const struct option_index *index, char letter);
/* The name that was probably meant, or an empty span. */
struct span option_index_suggest(const struct option_index *index, struct span typed);

static inline bool option_needs_value(const struct option_spec *spec)
{
	return spec->value && !spec->implied;
}

/* "a, b or c" */
void option_add_choices(struct buffer *out, const struct option_spec *spec);

/* In core/options/option_help.c and core/options/option_completion.c. */
void option_write_help(struct buffer *out, const struct option_index *index);
void option_write_short_help(struct buffer *out, const struct option_index *index);
void option_write_man_page(struct buffer *out, const struct option_index *index);
void option_write_bash(struct buffer *out, const struct option_index *index);
void option_write_zsh(struct buffer *out, const struct option_index *index);
void option_write_fish(struct buffer *out, const struct option_index *index);
