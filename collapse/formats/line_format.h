/* What the formats that are read line by line, on one thread, share. */
#pragma once

#include "collapse/formats/format.h"

/* The input's place, and the stack that is being read. */
struct line_parser {
	struct reader *reader;
	struct error *err;
	uint64_t number; /* of the current line */

	/* Private. */
	ARRAY(name_id) frames;
	ARRAY(node_id) callers;
};

typedef bool line_handler(struct line_parser *parser, struct span line, void *context);

/* Passes each line to `on_line`, without colour codes or trailing white space, and at the end an
 * empty line to `on_end`, if there is one. Stops when either fails. */
bool line_format_read(struct reader *reader, line_handler *on_line, line_handler *on_end,
		      void *context, struct error *err);

/* For detect(): whether any line of `head`, without white space at either end, passes the test. */
bool line_format_any(struct span head, bool (*test)(struct span line));

/* Sets "FILE:LINE: cause", and evaluates to false. */
#define line_fail(parser, ...) \
	reader_fail((parser)->reader, (parser)->err, (parser)->number, __VA_ARGS__)
/* For "%.*s" in such a message. */
#define LINE_EXCERPT(text) SPAN_ARG(span_take(text, 80))

void line_skip(struct line_parser *parser, struct span line);

/* Stacks that are listed a frame a line, innermost first. Pushing fails past MAX_STACK_DEPTH.
 * Popping gives the stack's node below `root`, and starts the next stack. */
bool line_push_frame(struct line_parser *parser, name_id name);
node_id line_pop_stack(struct line_parser *parser, node_id root);
void line_drop_stack(struct line_parser *parser);

static inline size_t line_stack_depth(const struct line_parser *parser)
{
	return parser->frames.count;
}

/* Call trees that are listed a row a line, callers first. Gives the node of a row at `depth`,
 * from 0. Fails if no row above can be its caller. */
bool line_enter_tree(struct line_parser *parser, uint64_t depth, name_id name, node_id *node);

/* "module`function", or the function alone if `module` is empty or --no-modules is set. */
name_id line_module_frame(struct line_parser *parser, struct span module, name_id function);
/* "[libc.so.6]", for an address without a symbol; FRAME_UNKNOWN if `path` is empty. */
name_id frame_for_module(struct profile *profile, struct span path);
/* Says how many samples of waiting threads were left out, if any. */
void line_note_idle(struct line_parser *parser, uint64_t count);
