/* --help and the man page. */
#include "core/options/option_index.h"

#include "core/base/self.h"

#define PAGE_WIDTH 80
#define HELP_COLUMN 28

static const char exit_statuses[] =
	"0 on success, 1 on failure, 2 for a mistake in the command line.";
static const char command_statuses[] =
	" After running a command, the status is the command's own: 128 plus the signal if one "
	"ended it, 126 if it cannot be executed, 127 if it is not found.";

/* "-o, --output FILE" */
static void add_synopsis(struct buffer *out, const struct option_entry *entry)
{
	if (entry->letter)
		buffer_printf(out, "-%c, ", entry->letter);
	for (size_t i = 0; i < entry->name_count; i++)
		buffer_printf(out, "%s--%.*s", i ? ", " : "", SPAN_ARG(entry->names[i]));
	if (option_needs_value(entry->spec))
		buffer_printf(out, " %s", entry->spec->value);
	else if (entry->spec->value)
		buffer_printf(out, "[=%s]", entry->spec->value);
}

static void add_explanation(struct buffer *out, const struct option_spec *spec)
{
	struct span help = span_of(spec->help);
	buffer_add(out, help);
	bool all_named = true;
	for (size_t i = 0; spec->choices && spec->choices[i]; i++)
		all_named &= span_contains(help, spec->choices[i]);
	if (!all_named) {
		buffer_add_string(out, " (");
		option_add_choices(out, spec);
		buffer_add_char(out, ')');
	}
}

/* The title to print before an entry, or NULL if it continues a section. */
static const char *section_title(const struct option_index *index, size_t at)
{
	const char *title = index->entries.items[at].group->title;
	if (at && span_is(span_of(index->entries.items[at - 1].group->title), title ? title : ""))
		return NULL;
	return title ? title : "Options";
}

/* Continues the current line, which is `column` wide, and indents later ones as far. */
static void add_wrapped(struct buffer *out, struct span text, size_t column)
{
	size_t indent = column;
	for (struct span word; (word = span_cut_word(&text)).len; column += word.len) {
		if (column > indent && column + 1 + word.len > PAGE_WIDTH) {
			buffer_printf(out, "\n%*s", (int)indent, "");
			column = indent;
		} else if (column > indent) {
			buffer_add_char(out, ' ');
			column++;
		}
		buffer_add(out, word);
	}
	buffer_add_char(out, '\n');
}

static struct span cut_paragraph(struct span *rest)
{
	struct span paragraph = span_take(*rest, span_find(*rest, "\n\n"));
	*rest = span_drop(*rest, paragraph.len + 2);
	return paragraph;
}

static void add_option_help(struct buffer *out, const struct option_entry *entry)
{
	size_t start = out->len;
	buffer_add_string(out, entry->letter ? "  " : "      ");
	add_synopsis(out, entry);
	size_t width = out->len - start;
	if (width + 2 > HELP_COLUMN) {
		buffer_add_char(out, '\n');
		width = 0;
	}
	buffer_printf(out, "%*s", (int)(HELP_COLUMN - width), "");
	struct buffer text = {0};
	add_explanation(&text, entry->spec);
	add_wrapped(out, buffer_span(&text), HELP_COLUMN);
	buffer_release(&text);
}

static void add_usage(struct buffer *out, const struct program *program)
{
	buffer_printf(out, "%s - %s\n\n", program->name, program->summary);
	const char *label = "Usage:";
	for (struct span rest = span_of(program->usage); rest.len; label = "") {
		struct span form = span_cut(&rest, '\n');
		buffer_printf(out, "%-6s %s %.*s\n", label, program->name, SPAN_ARG(form));
	}
}

void option_write_short_help(struct buffer *out, const struct option_index *index)
{
	const struct program *program = index->program;
	add_usage(out, program);
	buffer_add_char(out, '\n');
	for (struct span rest = span_of(program->common_options); rest.len;) {
		const struct option_entry *entry = option_index_find(index, span_cut_word(&rest));
		if (entry)
			add_option_help(out, entry);
	}
	buffer_printf(out, "\n`%s --help` has examples, and all the options.\n", program->name);
}

void option_write_help(struct buffer *out, const struct option_index *index)
{
	const struct program *program = index->program;
	add_usage(out, program);
	for (struct span rest = span_of(program->description); rest.len;) {
		buffer_add_char(out, '\n');
		add_wrapped(out, cut_paragraph(&rest), 0);
	}
	for (size_t i = 0; program->examples && program->examples[i].command; i++) {
		buffer_printf(out, "%s  %s\n      ", i ? "" : "\nExamples:\n",
			      program->examples[i].command);
		add_wrapped(out, span_of(program->examples[i].purpose), 6);
	}
	for (size_t i = 0; i < index->entries.count; i++) {
		const char *title = section_title(index, i);
		if (title)
			buffer_printf(out, "\n%s:\n", title);
		add_option_help(out, &index->entries.items[i]);
	}
}

/* Writes `request`, then `text` as one line that roff takes literally. */
static void add_roff(struct buffer *out, const char *request, struct span text)
{
	static const char *const escapes[] = {
		['\n'] = " ",	 ['\''] = "\\(aq", ['-'] = "\\-",   ['\\'] = "\\e",
		['^'] = "\\(ha", ['`'] = "\\(ga",  ['~'] = "\\(ti", [127] = NULL,
	};
	buffer_printf(out, "%s\\&", request);
	for (size_t i = 0; i < text.len; i++) {
		unsigned char c = text.ptr[i];
		if (c < COUNT_OF(escapes) && escapes[c])
			buffer_add_string(out, escapes[c]);
		else
			buffer_add_char(out, text.ptr[i]);
	}
	buffer_add_string(out, "\\fR\n");
}

static void add_man_options(struct buffer *out, const struct option_index *index)
{
	struct buffer text = {0};
	buffer_add_string(out, ".SH OPTIONS\n");
	for (size_t i = 0; i < index->entries.count; i++) {
		const char *title = section_title(index, i);
		if (title)
			add_roff(out, ".SS ", span_of(title));
		text.len = 0;
		add_synopsis(&text, &index->entries.items[i]);
		add_roff(out, ".TP\n\\fB", buffer_span(&text));
		text.len = 0;
		add_explanation(&text, index->entries.items[i].spec);
		add_roff(out, "", buffer_span(&text));
	}
	buffer_release(&text);
}

void option_write_man_page(struct buffer *out, const struct option_index *index)
{
	const struct program *program = index->program;
	buffer_printf(out, ".TH %s 1 \"\" \"flamekit %s\" \"flamekit manual\"\n.nh\n.ad l\n",
		      program->name, self_version());
	buffer_printf(out, ".SH NAME\n%s \\- ", program->name);
	add_roff(out, "", span_of(program->summary));
	buffer_add_string(out, ".SH SYNOPSIS\n");
	for (struct span rest = span_of(program->usage); rest.len;) {
		buffer_printf(out, ".B %s\n", program->name);
		add_roff(out, "", span_cut(&rest, '\n'));
		buffer_add_string(out, rest.len ? ".br\n" : "");
	}
	const char *request = ".SH DESCRIPTION\n";
	for (struct span rest = span_of(program->description); rest.len; request = ".PP\n")
		add_roff(out, request, cut_paragraph(&rest));
	add_man_options(out, index);
	for (size_t i = 0; program->examples && program->examples[i].command; i++) {
		add_roff(out, i ? ".TP\n\\fB" : ".SH EXAMPLES\n.TP\n\\fB",
			 span_of(program->examples[i].command));
		add_roff(out, "", span_of(program->examples[i].purpose));
	}
	buffer_printf(out, ".SH EXIT STATUS\n%s%s\n", exit_statuses,
		      program->takes_command ? command_statuses : "");
}
