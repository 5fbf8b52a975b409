/* Backtraces printed by SystemTap, each followed by its count:
 *
 *	 0xffffffff8103ce3b : native_safe_halt+0xb/0x10 [kernel]
 *	 0x7f2c51a0 [/usr/lib/libc.so.6+0x271a0/0x1d5000]
 *		2404
 */
#include "collapse/formats/line_format.h"

/* The symbol is empty where it is unknown. */
static bool parse_frame(struct span line, struct span *symbol, struct span *module)
{
	struct span rest = line;
	uint64_t address;
	bool addressed = span_starts(line, "0x") && span_hex_to_u64(span_cut_word(&rest), &address);
	if (addressed) {
		line = span_trim(rest);
		span_eat(&line, ":");
	}
	span_eat_end(&line, " (inexact)");
	*module = SPAN("");
	size_t open = span_find_last_char(line, '[');
	if (open != SPAN_NONE && (!open || line.ptr[open - 1] == ' ') && span_eat_end(&line, "]")) {
		*module = span_drop(line, open + 1);
		*module = span_take(*module, span_find(*module, "+0x"));
		line = span_take(line, open);
	}
	size_t offset = span_find(line, "+0x");
	*symbol = span_trim(span_take(line, offset));
	return addressed || offset != SPAN_NONE;
}

static bool on_line(struct line_parser *parser, struct span line, void *context)
{
	struct profile *profile = parser->reader->profile;
	struct span text = span_trim(line), symbol, module;
	uint64_t count;
	(void)context;
	if (span_is_digits(text)) {
		if (!span_to_u64(text, &count))
			return line_fail(parser, "the count is 2^64 or more");
		if (!line_stack_depth(parser))
			line_push_frame(parser, profile_name(profile, SPAN(FRAME_UNKNOWN)));
		profile_add_untimed(profile, line_pop_stack(parser, PROFILE_ROOT),
				    weight_of(count));
	} else if (parse_frame(text, &symbol, &module)) {
		return line_push_frame(parser, symbol.len ? reader_symbol(parser->reader, symbol)
							  : frame_for_module(profile, module));
	} else if (text.len) {
		line_skip(parser, line);
	}
	return true;
}

static bool on_end(struct line_parser *parser, struct span line, void *context)
{
	(void)line;
	(void)context;
	if (line_stack_depth(parser))
		profile_note(parser->reader->profile,
			     "the last stack has no count, and is left out");
	return true;
}

static bool read_stap(struct reader *reader, struct error *err)
{
	return line_format_read(reader, on_line, on_end, NULL, err);
}

static bool is_addressed_frame(struct span line)
{
	uint64_t address;
	return span_starts(line, "0x") && span_hex_to_u64(span_cut_word(&line), &address) &&
	       span_starts(span_trim(line), ": ") && span_contains(line, "+0x");
}

static enum format_match detect(struct span head)
{
	return line_format_any(head, is_addressed_frame) ? MATCH_SURE : MATCH_NO;
}

const struct format format_stap = {
	.name = "stap",
	.summary = "backtraces with counts from SystemTap",
	.example =
		"stap -s 32 --all-modules profile.stp > stacks.txt; stackcollapse-stap stacks.txt",
	.detect = detect,
	.read = read_stap,
	.empty_hint =
		"Expected print_stack() of each backtrace, then its count on a line of its own.",
};
