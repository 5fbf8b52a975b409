/* Backtraces of gdb, pstack and eu-stack. Each counts as one sample.
 *
 *	Thread 2 (Thread 0x7ff70e61d6c0 (LWP 17462) "worker"):
 *	#0  glaze (coats=2) at kiln.c:7
 *	#1  0x00007ff70e8d44a3 in ?? () from /lib/libstdc++.so.6
 *
 *	TID 17462:
 *	#0  0x0000557e372b12b8 glaze(int)
 */
#include "collapse/formats/line_format.h"

struct gdb {
	struct buffer frame; /* its text so far: on a terminal gdb wraps long lines */
	bool has_frame;
	uint64_t frame_number;
	struct buffer thread_name;
	uint64_t pid, tid; /* 0 if unknown */
	bool truncated;
	bool by_gdb;	 /* whose frames all have a list of arguments */
	bool after_core; /* on opening a core, gdb prints a frame that is no backtrace */
};

/* Removes "#12 ". */
static bool cut_frame_number(struct span *line, uint64_t *number)
{
	struct span rest = *line;
	if (!span_eat(&rest, "#") || !rest.len || !char_is_digit(rest.ptr[0]) ||
	    !span_to_u64(span_cut_word(&rest), number))
		return false;
	*line = span_trim(rest);
	return true;
}

static bool cut_address(struct span *text)
{
	struct span rest = *text;
	uint64_t address;
	if (!span_starts(rest, "0x") || !span_hex_to_u64(span_cut_word(&rest), &address))
		return false;
	*text = span_trim(rest);
	return true;
}

/* Where gdb's " (name=value, ...)" starts. Types in the name have parentheses too, but no `=`. */
static size_t find_arguments(struct span text)
{
	for (size_t at = 0; at + 1 < text.len; at++) {
		if (text.ptr[at] != ' ' || text.ptr[at + 1] != '(')
			continue;
		struct span rest = span_drop(text, at + 2);
		if (span_eat(&rest, ")") || span_eat(&rest, "...)")) {
			if (!rest.len || span_starts(rest, " at ") || span_starts(rest, " from "))
				return at;
			continue;
		}
		rest = span_trim_start(rest);
		size_t len = 0;
		while (len < rest.len && !strchr(" ,()<>=", rest.ptr[len]))
			len++;
		if (!rest.len || span_starts(span_drop(rest, len), "=") ||
		    span_starts(rest, "<error"))
			return at;
	}
	return SPAN_NONE;
}

static struct span after_last(struct span text, const char *mark)
{
	for (size_t at = text.len; at--;)
		if (span_starts(span_drop(text, at), mark))
			return span_drop(text, at + strlen(mark));
	return SPAN("");
}

static name_id name_frame(struct reader *reader, struct span symbol, struct span module,
			  struct span place)
{
	struct profile *profile = reader->profile;
	if (!symbol.len || span_is(symbol, "??"))
		return frame_for_module(profile, module);
	if (span_contains(symbol, "@GLIBC") || span_contains(symbol, "@@"))
		symbol = span_take(symbol, span_find_char(symbol, '@'));
	name_id name = reader_symbol(reader, symbol);
	struct frame_info info = {.module = module.len ? profile_keep(profile, module) : NULL};
	size_t colon = span_find_last_char(place, ':');
	if (colon != SPAN_NONE && span_is_digits(span_drop(place, colon + 1)))
		info.file = profile_keep(profile, span_take(place, colon));
	if (info.module || info.file)
		profile_offer_frame(profile, name, info);
	return name;
}

static name_id parse_frame(struct reader *reader, struct span text)
{
	if (cut_address(&text) && !span_eat(&text, "in ")) {
		/* eu-stack, where -a adds "- 1" and -m " - /path". */
		if (span_is(text, "- 1") || span_starts(text, "- 1 "))
			text = span_trim(span_drop(text, strlen("- 1")));
		struct span module = text;
		if (span_eat(&module, "- "))
			return frame_for_module(reader->profile, module);
		module = after_last(text, " - ");
		if (module.len)
			text.len -= module.len + strlen(" - ");
		return name_frame(reader, text, module, SPAN(""));
	}
	if (span_starts(text, "<") && span_ends(text, ">")) /* <signal handler called> */
		return reader_label(reader, text);
	size_t arguments = find_arguments(text);
	struct span rest = span_drop(text, arguments);
	return name_frame(reader, span_take(text, arguments), after_last(rest, ") from "),
			  after_last(rest, ") at "));
}

static bool finish_frame(struct line_parser *parser, struct gdb *trace)
{
	if (!trace->has_frame)
		return true;
	trace->has_frame = false;
	return line_push_frame(parser, parse_frame(parser->reader, buffer_span(&trace->frame)));
}

static node_id thread_root(struct reader *reader, const struct gdb *trace)
{
	struct buffer name = {0};
	buffer_add(&name, buffer_span(&trace->thread_name));
	const struct collapse_options *options = reader->options;
	bool with_pid = trace->pid && (options->naming.include_pid || options->naming.include_tid);
	if (with_pid) {
		buffer_add_string(&name, name.len ? "-" : "");
		buffer_add_u64(&name, trace->pid);
	}
	if (trace->tid && options->naming.include_tid) {
		buffer_add_string(&name, with_pid ? "/" : name.len ? "-" : "");
		buffer_add_u64(&name, trace->tid);
	}
	node_id root = PROFILE_ROOT;
	if (name.len)
		root = profile_child(reader->profile, root,
				     reader_thread(reader, buffer_span(&name)));
	buffer_release(&name);
	return root;
}

static bool finish_stack(struct line_parser *parser, struct span line, void *context)
{
	struct gdb *trace = context;
	struct profile *profile = parser->reader->profile;
	(void)line;
	if (!finish_frame(parser, trace))
		return false;
	if (!line_stack_depth(parser))
		return true;
	if (trace->after_core && line_stack_depth(parser) == 1) {
		line_drop_stack(parser);
	} else {
		node_id root = thread_root(parser->reader, trace);
		if (trace->truncated)
			root = profile_child(profile, root,
					     profile_name(profile, SPAN(FRAME_TRUNCATED)));
		struct labels labels = {.tid = (uint32_t)trace->tid,
					.thread = buffer_string(&trace->thread_name)};
		profile_add_sample(profile, (struct profile_sample){
						    .weight = weight_of(1),
						    .count = 1,
						    .node = line_pop_stack(parser, root),
						    .labels = profile_labels(profile, labels),
					    });
	}
	trace->thread_name.len = 0;
	trace->tid = 0;
	trace->truncated = trace->after_core = false;
	return true;
}

static uint64_t number_after(struct span line, const char *mark)
{
	struct span digits = after_last(line, mark);
	size_t len = 0;
	uint64_t number;
	while (len < digits.len && char_is_digit(digits.ptr[len]))
		len++;
	return span_to_u64(span_take(digits, len), &number) ? number : 0;
}

static bool is_thread_header(struct span line)
{
	return (span_starts(line, "Thread ") && span_ends(line, "):")) ||
	       (span_starts(line, "TID ") && span_ends(line, ":"));
}

static void start_thread(struct gdb *trace, struct span header)
{
	size_t open = span_find_char(header, '"');
	struct span name = span_drop(span_take(header, span_find_last_char(header, '"')), open);
	trace->thread_name.len = 0;
	buffer_add(&trace->thread_name, span_drop(name, 1));
	header = span_take(header, open);
	trace->tid = number_after(header, "LWP ") | number_after(header, "TID ") |
		     number_after(header, "(process ");
	trace->after_core = false;
}

/* What gdb says on attaching and leaving: notices, the current frame and its source line. */
static bool is_chatter(struct span line)
{
	static const char *const openings[] = {
		"[",
		"Using host ",
		"Reading symbols ",
		"Loaded symbols ",
		"Attaching to ",
		"Program terminated ",
		"No locals",
		"No symbol table ",
		"(gdb)",
	};
	for (size_t i = 0; i < COUNT_OF(openings); i++)
		if (span_starts(line, openings[i]))
			return true;
	struct span rest = line;
	return span_is_digits(span_cut(&rest, '\t')) || find_arguments(line) != SPAN_NONE;
}

static bool says_truncated(struct span line)
{
	return span_starts(line, "(More stack frames follow") ||
	       span_starts(line, "Backtrace stopped: ") ||
	       span_contains(line, ": shown max number of frames");
}

static bool on_line(struct line_parser *parser, struct span line, void *context)
{
	struct gdb *trace = context;
	struct span text = span_trim(line);
	uint64_t number;
	span_eat(&text, "(gdb) ");
	if (cut_frame_number(&text, &number)) {
		bool next_stack = number <= trace->frame_number;
		if (!(next_stack ? finish_stack(parser, line, trace) : finish_frame(parser, trace)))
			return false;
		trace->frame.len = 0;
		buffer_add(&trace->frame, text);
		trace->has_frame = true;
		trace->by_gdb = (number && trace->by_gdb) || find_arguments(text) != SPAN_NONE;
		trace->frame_number = number;
	} else if (is_thread_header(text)) {
		if (!finish_stack(parser, line, trace))
			return false;
		start_thread(trace, text);
	} else if (span_starts(text, "PID ") || span_starts(text, "Core was generated by")) {
		if (!finish_stack(parser, line, trace))
			return false;
		trace->after_core = text.ptr[0] == 'C';
		trace->pid = trace->after_core ? 0 : number_after(text, "PID ");
	} else if (span_starts(text, "from ") || span_starts(text, "at ")) {
		if (trace->has_frame && span_ends(buffer_span(&trace->frame), ")"))
			buffer_printf(&trace->frame, " %.*s", SPAN_ARG(text));
	} else if (says_truncated(text)) {
		trace->truncated = trace->has_frame;
	} else if (text.len && !char_is_space(line.ptr[0]) && !is_chatter(text)) {
		line_skip(parser, line);
	}
	return true;
}

static bool on_end(struct line_parser *parser, struct span line, void *context)
{
	struct gdb *trace = context;
	struct span last = buffer_span(&trace->frame);
	if (trace->has_frame && trace->by_gdb && !span_contains(last, " (") &&
	    !(span_starts(last, "<") && span_ends(last, ">"))) {
		trace->has_frame = false;
		trace->truncated = true;
		profile_note(
			parser->reader->profile,
			"The text is cut short within its last backtrace, which is rooted at %s.",
			FRAME_TRUNCATED);
	}
	return finish_stack(parser, line, trace);
}

static bool read_gdb(struct reader *reader, struct error *err)
{
	struct gdb trace = {0};
	bool ok = line_format_read(reader, on_line, on_end, &trace, err);
	buffer_release(&trace.frame);
	buffer_release(&trace.thread_name);
	return ok;
}

static bool is_first_frame(struct span line)
{
	uint64_t number;
	span_eat(&line, "(gdb) ");
	return cut_frame_number(&line, &number) && !number &&
	       (cut_address(&line) || find_arguments(line) != SPAN_NONE);
}

static enum format_match detect(struct span head)
{
	return line_format_any(head, is_first_frame) ? MATCH_SURE : MATCH_NO;
}

static const struct option_spec options[] = {
	{"pid", 0, OPTION_FLAG, offsetof(struct collapse_options, naming.include_pid), NULL,
	 "add the process id to the root frame, where it is printed"},
	{"tid", 0, OPTION_FLAG, offsetof(struct collapse_options, naming.include_tid), NULL,
	 "add the process and thread ids to the root frame"},
	{0},
};

const struct format format_gdb = {
	.name = "gdb",
	.summary = "backtraces of gdb, pstack or eu-stack",
	.example = "for i in $(seq 50); do gdb -batch -ex 'thread apply all bt' -p 1234; done | "
		   "stackcollapse-gdb",
	.options = options,
	.detect = detect,
	.read = read_gdb,
	.empty_hint =
		"Expected lines such as \"#0  main () at app.c:3\"; could the debugger attach?",
};
