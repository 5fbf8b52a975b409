/* Thread dumps of the JVM, from jstack, jcmd Thread.print or SIGQUIT. Each thread that was
 * running counts as one sample.
 *
 *	"pool-1-thread-2" #14 prio=5 os_prio=0 tid=0x00007f nid=0x4a2 runnable  [0x00007f]
 *	   java.lang.Thread.State: RUNNABLE
 *		at com.example.Kiln.fire(Kiln.java:12)
 */
#include "collapse/formats/line_format.h"

#include "core/base/text.h"

struct jstack {
	bool in_thread, running;
	struct buffer thread_name, frame;
	uint64_t idle_count;
};

/* The JVM calls a thread RUNNABLE while it waits inside these native methods. */
static const char *const waiting_methods[] = {
	".epollWait",
	".EPoll.wait",
	".KQueue.poll",
	".WEPoll.wait",
	".kevent0",
	".poll0",
	".Net.poll",
	".Net.accept",
	".socketAccept",
	".accept0",
	".socketRead0",
	".waitForReferencePendingList",
	".waitForProcessExit0",
	".LinuxWatchService.poll",
};

static bool is_waiting(struct span method)
{
	for (size_t i = 0; i < COUNT_OF(waiting_methods); i++)
		if (span_ends(method, waiting_methods[i]))
			return true;
	return false;
}

/* A deadlock report repeats threads under `"name":`, which must not count twice. */
static bool is_thread_header(struct span line)
{
	return span_starts(line, "\"") && span_contains(line, "\" ");
}

static void finish_thread(struct line_parser *parser, struct jstack *dump)
{
	struct reader *reader = parser->reader;
	bool has_frames = dump->in_thread && line_stack_depth(parser);
	dump->in_thread = false;
	if (has_frames && (dump->running || reader->options->include_idle)) {
		node_id root = PROFILE_ROOT;
		if (!reader->options->no_thread_names)
			root = profile_child(
				reader->profile, root,
				reader_thread(reader, buffer_span(&dump->thread_name)));
		profile_add(reader->profile, line_pop_stack(parser, root), weight_of(1));
	} else {
		dump->idle_count += has_frames;
		line_drop_stack(parser);
	}
}

static void start_thread(struct line_parser *parser, struct jstack *dump, struct span header)
{
	size_t close = span_find_last_char(header, '"');
	struct span name = span_drop(span_take(header, close), 1);
	size_t dash = span_find_last_char(name, '-');
	if (!parser->reader->options->naming.include_tid && dash != SPAN_NONE &&
	    span_is_digits(span_drop(name, dash + 1)))
		name = span_take(name, dash);
	dump->thread_name.len = 0;
	buffer_add(&dump->thread_name, name);
	dump->in_thread = true;
	/* ThreadMXBean puts the state in the header. */
	dump->running = span_contains(span_drop(header, close), " RUNNABLE");
}

/* "java.util.HashMap.get" gives "j.u.HashMap.get". */
static struct span shorten_packages(struct buffer *out, struct span method)
{
	struct span class = span_take(method, span_find_last_char(method, '.'));
	size_t end = span_find_last_char(class, '.');
	if (end == SPAN_NONE)
		return method;
	out->len = 0;
	for (struct span packages = span_take(method, end); packages.len;) {
		struct span package = span_cut(&packages, '.');
		if (package.len)
			text_add_code_point(out, text_next(&package));
		buffer_add_char(out, '.');
	}
	buffer_add(out, span_drop(method, end + 1));
	return buffer_span(out);
}

static bool add_frame(struct line_parser *parser, struct jstack *dump, struct span text)
{
	struct span method = span_trim(span_cut(&text, '('));
	if (!line_stack_depth(parser) && is_waiting(method))
		dump->running = false;
	if (parser->reader->options->shorten_packages)
		method = shorten_packages(&dump->frame, method);
	return line_push_frame(parser, reader_label(parser->reader, method));
}

/* Dates, lock owners, the list of thread handles, the heap summary and the like. */
static bool is_dump_detail(struct span line)
{
	static const char *const openings[] = {
		"Full thread dump",
		"Threads class SMR",
		"_java_thread_list",
		"0x",
		"}",
		"JNI global",
		"Heap",
		"Found ",
		"====",
		"Java stack information",
		"\"",
	};
	for (size_t i = 0; i < COUNT_OF(openings); i++)
		if (span_starts(line, openings[i]))
			return true;
	return !line.len || char_is_space(line.ptr[0]) || char_is_digit(line.ptr[0]);
}

static bool on_line(struct line_parser *parser, struct span line, void *context)
{
	struct jstack *dump = context;
	struct span text = span_trim(line);
	if (span_starts(text, "\"")) {
		finish_thread(parser, dump);
		if (is_thread_header(text))
			start_thread(parser, dump, text);
	} else if (span_eat(&text, "java.lang.Thread.State: ")) {
		dump->running = span_starts(text, "RUNNABLE");
	} else if (span_eat(&text, "at ")) {
		return !dump->in_thread || add_frame(parser, dump, text);
	} else if (span_starts(text, "JNI global")) {
		finish_thread(parser, dump);
	} else if (!is_dump_detail(line)) {
		/* The program's own output, perhaps an exception whose frames are not this
		 * thread's. */
		if (span_contains(line, "Exception") || span_contains(line, "Error"))
			finish_thread(parser, dump);
		line_skip(parser, line);
	}
	return true;
}

static bool on_end(struct line_parser *parser, struct span line, void *context)
{
	struct jstack *dump = context;
	(void)line;
	finish_thread(parser, dump);
	line_note_idle(parser, dump->idle_count);
	return true;
}

static bool read_jstack(struct reader *reader, struct error *err)
{
	struct jstack dump = {0};
	bool ok = line_format_read(reader, on_line, on_end, &dump, err);
	buffer_release(&dump.thread_name);
	buffer_release(&dump.frame);
	return ok;
}

static bool is_dump_line(struct span line)
{
	return span_starts(line, "Full thread dump ") ||
	       span_starts(line, "java.lang.Thread.State: ") ||
	       (is_thread_header(line) && span_contains(line, " Id="));
}

static enum format_match detect(struct span head)
{
	return line_format_any(head, is_dump_line) ? MATCH_SURE : MATCH_NO;
}

static bool clear_flag(void *field, const char *text, struct error *err)
{
	(void)text;
	(void)err;
	*(bool *)field = false;
	return true;
}

#define FIELD(name) offsetof(struct collapse_options, name)

static const struct option_spec options[] = {
	{"include-idle", 0, OPTION_FLAG, FIELD(include_idle), NULL,
	 "keep the samples of threads that were waiting"},
	{"include-tid", 0, OPTION_FLAG, FIELD(naming.include_tid), NULL,
	 "keep the number that ends a Java thread's name, as in worker-3"},
	{"no-include-tid", 0, OPTION_CUSTOM, FIELD(naming.include_tid), NULL,
	 "drop that number (the default)", .parse = clear_flag},
	{"no-include-tname", 0, OPTION_FLAG, FIELD(no_thread_names), NULL,
	 "do not root Java stacks at their thread's name"},
	{"include-tname", 0, OPTION_CUSTOM, FIELD(no_thread_names), NULL,
	 "root them there (the default)", .parse = clear_flag},
	{"shorten-pkgs", 0, OPTION_FLAG, FIELD(shorten_packages), NULL,
	 "write java.util.HashMap.get as j.u.HashMap.get"},
	{"no-shorten-pkgs", 0, OPTION_CUSTOM, FIELD(shorten_packages), NULL,
	 "write packages in full (the default)", .parse = clear_flag},
	{0},
};

const struct format format_jstack = {
	.name = "jstack",
	.summary = "thread dumps of the JVM, as jstack prints them",
	.example = "for i in $(seq 50); do jstack 1234; done | stackcollapse-jstack",
	.options = options,
	.detect = detect,
	.read = read_jstack,
	.empty_hint = "Only running threads count; --include-idle keeps those that were waiting.",
};
