/* The call graph in a report of macOS's sample(1) or Activity Monitor. Each row has the samples
 * of a call and all below it:
 *
 *	    9 Thread_1045   DispatchQueue_1: com.apple.main-thread  (serial)
 *	    + 9 start  (in libdyld.dylib) + 1  [0x7fff737cf3d5]
 *	    +   7 main  (in kiln) + 41  [0x10384b549]
 */
#include "collapse/formats/line_format.h"

#include <inttypes.h>

enum {
	INDENT_PER_LEVEL = 2
};

struct open_row {
	node_id node;
	uint64_t own; /* the samples that no callee has claimed yet */
	bool waiting;
};

struct sample {
	bool in_graph;
	size_t margin;		     /* the indentation of threads */
	ARRAY(struct open_row) open; /* the last row and its callers */
	uint64_t idle_count;
};

/* sample takes every thread, running or not. These are where one waits. */
static const char *const waiting_functions[] = {
	"__psynch_cvwait",    "__select",      "__semwait_signal",
	"__ulock_wait",	      "__ulock_wait2", "__wait4",
	"__workq_kernreturn", "kevent",	       "mach_msg_trap",
	"mach_msg2_trap",     "read",	       "semaphore_wait_trap",
};

static bool is_waiting(struct span function)
{
	for (size_t i = 0; i < COUNT_OF(waiting_functions); i++)
		if (span_is(function, waiting_functions[i]))
			return true;
	return false;
}

static bool starts_graph(struct span line)
{
	return span_is(line, "Call graph:");
}

static bool ends_graph(struct span line)
{
	return span_starts(line, "Total number in stack") ||
	       span_starts(line, "Sort by top of stack") || span_starts(line, "Binary Images:");
}

static void close_rows(struct line_parser *parser, struct sample *graph, size_t depth)
{
	while (graph->open.count > depth) {
		struct open_row row = graph->open.items[--graph->open.count];
		if (row.waiting && !parser->reader->options->include_idle)
			graph->idle_count += row.own;
		else
			profile_add_untimed(parser->reader->profile, row.node, weight_of(row.own));
	}
}

/* Leaves the function alone in `text`. */
static name_id parse_frame(struct line_parser *parser, struct span *text)
{
	size_t in = span_find(*text, " (in ");
	struct span module = SPAN("");
	if (in != SPAN_NONE) {
		struct span rest = span_drop(*text, in + strlen(" (in "));
		size_t end = span_find(rest, ") ");
		module = span_take(rest, end == SPAN_NONE ? span_find_last_char(rest, ')') : end);
		span_eat_end(&module, ".dylib");
	}
	*text = span_take(*text, in);
	*text = span_take(*text, span_find(*text, "  [0x"));
	*text = span_trim(span_take(*text, span_find(*text, " (.")));
	if (span_is(*text, "???"))
		return frame_for_module(parser->reader->profile, module);
	/* Objective-C's "-[Kiln(Firing) start]" has no argument list. */
	bool method = span_starts(*text, "-[") || span_starts(*text, "+[");
	return line_module_frame(parser, module,
				 (method ? reader_label : reader_symbol)(parser->reader, *text));
}

static name_id parse_thread(struct line_parser *parser, struct span text)
{
	struct profile *profile = parser->reader->profile;
	if (span_ends(text, ")"))
		text = span_take(text, span_find(text, "  ("));
	name_id name = reader_label(parser->reader, span_trim(text));
	profile_set_frame(profile, name, (struct frame_info){.origin = ORIGIN_THREAD});
	profile->rooted_at_threads = true;
	return name;
}

static bool add_row(struct line_parser *parser, struct sample *graph, struct span line)
{
	size_t indent = 0;
	while (indent < line.len && line.ptr[indent] && strchr(" +!:|", line.ptr[indent]))
		indent++;
	struct span text = span_drop(line, indent);
	struct open_row row = {0};
	if (!span_to_u64(span_cut_word(&text), &row.own) || !(text = span_trim(text)).len)
		return line_fail(parser, "expected a count of samples and a function, not \"%.*s\"",
				 LINE_EXCERPT(span_drop(line, indent)));
	if (!graph->open.count)
		graph->margin = indent;
	if (indent < graph->margin || (indent - graph->margin) % INDENT_PER_LEVEL)
		return line_fail(parser, "the row's indentation fits no level of the call graph");

	size_t depth = (indent - graph->margin) / INDENT_PER_LEVEL;
	name_id name = depth ? parse_frame(parser, &text) : parse_thread(parser, text);
	if (!line_enter_tree(parser, depth, name, &row.node))
		return false;
	close_rows(parser, graph, depth);
	if (depth) {
		struct open_row *caller = &graph->open.items[depth - 1];
		if (row.own > caller->own)
			return line_fail(parser,
					 "the row has %" PRIu64 " samples, but its caller has only "
					 "%" PRIu64 " left",
					 row.own, caller->own);
		caller->own -= row.own;
	}
	row.waiting = is_waiting(text);
	ARRAY_PUSH(&graph->open, row);
	return true;
}

static bool on_line(struct line_parser *parser, struct span line, void *context)
{
	struct sample *graph = context;
	struct span trimmed = span_trim(line);
	if (!graph->in_graph) {
		graph->in_graph = starts_graph(trimmed);
	} else if (ends_graph(trimmed)) {
		close_rows(parser, graph, 0);
		graph->in_graph = false;
	} else if (line.len) {
		return add_row(parser, graph, line);
	}
	return true;
}

static bool on_end(struct line_parser *parser, struct span line, void *context)
{
	struct sample *graph = context;
	(void)line;
	line_note_idle(parser, graph->idle_count);
	return !graph->in_graph ||
	       line_fail(parser, "the report ends inside its call graph; was it cut short?");
}

static bool read_sample(struct reader *reader, struct error *err)
{
	struct sample graph = {0};
	bool ok = line_format_read(reader, on_line, on_end, &graph, err);
	free(graph.open.items);
	return ok;
}

static enum format_match detect(struct span head)
{
	return line_format_any(head, starts_graph) ? MATCH_SURE : MATCH_NO;
}

static const struct option_spec options[] = {
	{"no-modules", 0, OPTION_FLAG, offsetof(struct collapse_options, no_modules), NULL,
	 "leave the module out of each frame's name"},
	{"include-idle", 0, OPTION_FLAG, offsetof(struct collapse_options, include_idle), NULL,
	 "keep the samples of threads that were waiting"},
	{0},
};

const struct format format_sample = {
	.name = "sample",
	.summary = "a report of sample on macOS",
	.example = "sample 1234 10 -file report.txt && stackcollapse-sample report.txt",
	.options = options,
	.detect = detect,
	.read = read_sample,
	.empty_hint =
		"Expected a \"Call graph:\"; if every thread was waiting, try --include-idle.",
};
