#include "collapse/formats/line_format.h"

#include "core/base/bounds.h"
#include "core/io/lines.h"

#include <inttypes.h>

/* Undoes what a terminal or a web page adds: colour codes and no-break spaces. */
static struct span plain_text(struct buffer *scratch, struct span line)
{
	if (span_find_char(line, '\033') == SPAN_NONE && span_find_char(line, '\xa0') == SPAN_NONE)
		return line;
	scratch->len = 0;
	while (line.len) {
		if (span_eat(&line, "\033[")) {
			while (line.len && !char_is_letter(line.ptr[0]))
				line = span_drop(line, 1);
			line = span_drop(line, 1);
		} else if (span_eat(&line, "\u00a0")) {
			buffer_add_char(scratch, ' ');
		} else {
			buffer_add_char(scratch, line.ptr[0]);
			line = span_drop(line, 1);
		}
	}
	return buffer_span(scratch);
}

bool line_format_read(struct reader *reader, line_handler *on_line, line_handler *on_end,
		      void *context, struct error *err)
{
	struct line_parser parser = {.reader = reader, .err = err};
	struct lines lines = {.input = reader->input};
	struct buffer scratch = {0};
	bool ok = true;
	for (struct span line; ok && lines_next(&lines, &line);) {
		parser.number = lines.number;
		line = span_trim_end(plain_text(&scratch, line));
		if (span_starts(line, "```")) /* copied from Markdown */
			line_skip(&parser, line);
		else
			ok = on_line(&parser, line, context);
	}
	ok = lines_finish(&lines, err) && ok && (!on_end || on_end(&parser, SPAN(""), context));
	buffer_release(&scratch);
	free(parser.frames.items);
	free(parser.callers.items);
	return ok;
}

bool line_format_any(struct span head, bool (*test)(struct span line))
{
	struct buffer scratch = {0};
	bool found = false;
	while (head.len && !found)
		found = test(span_trim(plain_text(&scratch, span_cut(&head, '\n'))));
	buffer_release(&scratch);
	return found;
}

void line_skip(struct line_parser *parser, struct span line)
{
	reader_skip(parser->reader, parser->number, line);
}

static bool refuse_depth(struct line_parser *parser)
{
	return line_fail(parser, "a stack is deeper than the limit of %u frames", MAX_STACK_DEPTH);
}

bool line_push_frame(struct line_parser *parser, name_id name)
{
	if (parser->frames.count == MAX_STACK_DEPTH)
		return refuse_depth(parser);
	ARRAY_PUSH(&parser->frames, name);
	return true;
}

node_id line_pop_stack(struct line_parser *parser, node_id root)
{
	node_id node = profile_stack_from_leaf(parser->reader->profile, root, parser->frames.items,
					       parser->frames.count);
	line_drop_stack(parser);
	return node;
}

void line_drop_stack(struct line_parser *parser)
{
	parser->frames.count = 0;
}

bool line_enter_tree(struct line_parser *parser, uint64_t depth, name_id name, node_id *node)
{
	if (depth > parser->callers.count)
		return line_fail(parser,
				 "this row is at level %" PRIu64 ", but no row above it can be its "
				 "caller; were rows removed or sorted?",
				 depth);
	if (depth == MAX_STACK_DEPTH)
		return refuse_depth(parser);
	node_id caller = depth ? parser->callers.items[depth - 1] : PROFILE_ROOT;
	*node = profile_child(parser->reader->profile, caller, name);
	parser->callers.count = depth;
	ARRAY_PUSH(&parser->callers, *node);
	return true;
}

name_id line_module_frame(struct line_parser *parser, struct span module, name_id function)
{
	struct profile *profile = parser->reader->profile;
	if (!module.len || parser->reader->options->no_modules)
		return function;
	struct buffer text = {0};
	buffer_add(&text, module);
	buffer_add_char(&text, '`');
	buffer_add(&text, names_text(profile->names, function));
	name_id name = reader_label(parser->reader, buffer_span(&text));
	buffer_release(&text);
	return name;
}

name_id frame_for_module(struct profile *profile, struct span path)
{
	span_eat_end(&path, " (deleted)");
	path = span_take(span_base_name(path), MAX_NAME_BYTES - 2);
	if (!path.len || span_starts(path, "["))
		return profile_name(profile, path);
	char *text = mem_format("[%.*s]", SPAN_ARG(path));
	name_id name = profile_name(profile, span_of(text));
	free(text);
	return name;
}

void line_note_idle(struct line_parser *parser, uint64_t count)
{
	if (count)
		profile_note(parser->reader->profile,
			     "left out %" PRIu64 " sample%s of threads that were waiting; "
			     "--include-idle keeps them",
			     count, count == 1 ? "" : "s");
}
