/* Completion scripts for bash, zsh and fish. */
#include "core/options/option_index.h"

static void add_choice_words(struct buffer *out, const struct option_spec *spec)
{
	for (size_t i = 0; spec->choices[i]; i++)
		buffer_printf(out, "%s%s", i ? " " : "", spec->choices[i]);
}

static bool takes_file(const struct option_spec *spec)
{
	struct span value = span_of(spec->value);
	return spec->kind == OPTION_PATH || span_is(value, "FILE") || span_is(value, "DIR");
}

/* Within single quotes: a quote becomes `quote`, and `special` bytes get a backslash. */
static void add_quoted(struct buffer *out, const char *text, const char *quote, const char *special)
{
	for (const char *at = text ? text : ""; *at; at++) {
		if (*at == '\'')
			buffer_add_string(out, quote);
		else
			buffer_printf(out, "%s%c", strchr(special, *at) ? "\\" : "",
				      *at == '\n' ? ' ' : *at);
	}
}

/* "-o --output", with `separator` between the spellings. */
static void add_spellings(struct buffer *out, const struct option_entry *entry, char separator)
{
	if (entry->letter)
		buffer_printf(out, "-%c%c", entry->letter, separator);
	for (size_t i = 0; i < entry->name_count; i++)
		buffer_printf(out, "--%.*s%c", SPAN_ARG(entry->names[i]), separator);
	out->len--;
}

void option_write_bash(struct buffer *out, const struct option_index *index)
{
	const char *name = index->program->name;
	buffer_printf(out,
		      "_flamekit_%s() {\n"
		      "\tlocal word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD-1]} "
		      "words joined= i\n"
		      "\tCOMPREPLY=()\n"
		      "\tfor ((i = 1; i < COMP_CWORD; i++)); do\n"
		      "\t\t[[ ${COMP_WORDS[i]} == -- ]] && return\n"
		      "\tdone\n"
		      "\t[[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD-2]} joined=1\n"
		      "\t[[ $word == = ]] && word= joined=1\n",
		      name);
	/* An optional value can only follow an equals sign. */
	for (size_t i = 0; i < index->entries.count; i++) {
		const struct option_entry *entry = &index->entries.items[i];
		if (!entry->spec->implied)
			continue;
		buffer_add_string(out, "\tcase $before in ");
		add_spellings(out, entry, '|');
		buffer_add_string(out, ") [[ $joined ]] || before= ;; esac\n");
	}
	buffer_add_string(out, "\tcase $before in\n");
	for (size_t i = 0; i < index->entries.count; i++) {
		const struct option_entry *entry = &index->entries.items[i];
		if (!entry->spec->value)
			continue;
		buffer_add_char(out, '\t');
		add_spellings(out, entry, '|');
		if (entry->spec->choices) {
			buffer_add_string(out, ") words='");
			add_choice_words(out, entry->spec);
			buffer_add_string(out, "' ;;\n");
		} else {
			buffer_add_string(out, ") return ;;\n");
		}
	}
	buffer_add_string(out, "\t*)\n\t\t[[ $word == -* ]] || return\n\t\twords='");
	for (size_t i = 0; i < index->entries.count; i++) {
		buffer_add_string(out, i ? " " : "");
		add_spellings(out, &index->entries.items[i], ' ');
	}
	buffer_printf(out,
		      "'\n\t\t;;\n\tesac\n"
		      "\tmapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
		      "}\ncomplete -o default -F _flamekit_%s %s\n",
		      name, name);
}

static void add_zsh_spelling(struct buffer *out, const struct option_spec *spec, struct span name,
			     bool is_letter)
{
	const char *joint = !spec->value ? "" : is_letter ? "+" : spec->implied ? "=-" : "=";
	buffer_printf(out, "\t'%s%s%.*s%s[", spec->kind == OPTION_LIST ? "*" : "",
		      is_letter ? "-" : "--", SPAN_ARG(name), joint);
	add_quoted(out, spec->help, "'\\''", "[]:\\");
	buffer_add_char(out, ']');
	if (spec->value) {
		buffer_add_string(out, spec->implied ? "::" : ":");
		add_quoted(out, spec->value, "'\\''", ":\\");
		buffer_add_string(out, spec->choices ? ":(" : takes_file(spec) ? ":_files" : ": ");
	}
	if (spec->value && spec->choices) {
		add_choice_words(out, spec);
		buffer_add_char(out, ')');
	}
	buffer_add_string(out, "' \\\n");
}

void option_write_zsh(struct buffer *out, const struct option_index *index)
{
	buffer_printf(out, "#compdef %s\n_arguments -s -S \\\n", index->program->name);
	for (size_t i = 0; i < index->entries.count; i++) {
		const struct option_entry *entry = &index->entries.items[i];
		if (entry->letter)
			add_zsh_spelling(out, entry->spec, (struct span){&entry->letter, 1}, true);
		for (size_t n = 0; n < entry->name_count; n++)
			add_zsh_spelling(out, entry->spec, entry->names[n], false);
	}
	buffer_add_string(out, "\t'*:file:_files'\n");
}

void option_write_fish(struct buffer *out, const struct option_index *index)
{
	for (size_t i = 0; i < index->entries.count; i++) {
		const struct option_entry *entry = &index->entries.items[i];
		buffer_printf(out, "complete -c %s", index->program->name);
		if (entry->letter)
			buffer_printf(out, " -s %c", entry->letter);
		for (size_t n = 0; n < entry->name_count; n++)
			buffer_printf(out, " -l %.*s", SPAN_ARG(entry->names[n]));
		if (option_needs_value(entry->spec))
			buffer_add_string(out, takes_file(entry->spec) ? " -r" : " -x");
		if (entry->spec->choices) {
			buffer_add_string(out, " -a '");
			add_choice_words(out, entry->spec);
			buffer_add_char(out, '\'');
		}
		buffer_add_string(out, " -d '");
		add_quoted(out, entry->spec->help, "\\'", "\\");
		buffer_add_string(out, "'\n");
	}
}
