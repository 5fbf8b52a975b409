/* DTrace aggregations keyed on stack() or ustack(): frames, innermost first, and then a count. An
 * empty line does not end a stack, since one separates the kernel's part from the user's. */
#include "collapse/formats/format.h"
#include "collapse/text/chunks.h"
#include "collapse/text/line_cache.h"
#include "demangle/function_name.h"

struct dtrace {
	struct reader *reader;
	struct line_cache lines;
	/* With --includeoffset the innermost frame still loses its own, so it reads differently. */
	struct line_cache leaf_lines;
	struct line_stack stack;
	ARRAY(name_id) names;
	struct buffer text;
};

static void *open_dtrace(struct reader *reader, const void *first)
{
	(void)first;
	struct dtrace *dtrace = mem_zalloc(1, sizeof *dtrace);
	dtrace->reader = reader;
	return dtrace;
}

static void close_dtrace(void *state)
{
	struct dtrace *dtrace = state;
	line_cache_release(&dtrace->lines);
	line_cache_release(&dtrace->leaf_lines);
	free(dtrace->stack.items);
	free(dtrace->names.items);
	buffer_release(&dtrace->text);
	free(dtrace);
}

/* "CPU ID FUNCTION:NAME", or "1 70211 :tick-10s" below it. */
static bool is_banner(struct span line)
{
	struct span cpu = span_cut_word(&line), id = span_cut_word(&line);
	return ((span_is(cpu, "CPU") && span_is(id, "ID")) ||
		(span_is_digits(cpu) && span_is_digits(id))) &&
	       span_contains(line, ":");
}

static bool is_plainly_frame(struct span text)
{
	uint64_t address;
	size_t tick = span_find_char(text, '`');
	return (tick != SPAN_NONE && tick && text.ptr[tick - 1] != ' ') ||
	       (span_starts(text, "0x") && span_hex_to_u64(text, &address));
}

static void name_frames(struct dtrace *dtrace, struct span frame, bool with_offset)
{
	struct profile *profile = dtrace->reader->profile;
	struct span rest = function_name_drop_offset(frame), offset = span_drop(frame, rest.len);
	dtrace->names.count = 0;
	do {
		name_id name = reader_symbol(dtrace->reader, function_name_cut_inlined(&rest));
		dtrace->text.len = 0;
		buffer_add(&dtrace->text, names_text(profile->names, name));
		if (with_offset && !rest.len)
			buffer_add(&dtrace->text, offset);
		if (dtrace->names.count)
			buffer_add_string(&dtrace->text, "_[i]");
		name = profile_name(profile, buffer_span(&dtrace->text));
		ARRAY_PUSH(&dtrace->names, name);
	} while (rest.len);
}

static struct line_cache *cache_for_next(struct dtrace *dtrace)
{
	bool apart = dtrace->reader->options->include_offset && !dtrace->stack.count;
	return apart ? &dtrace->leaf_lines : &dtrace->lines;
}

static void take_frame(struct dtrace *dtrace, struct span line)
{
	struct line_cache *cache = cache_for_next(dtrace);
	struct cached_line *cached = line_cache_find(cache, line);
	if (!cached) {
		name_frames(dtrace, span_trim(line),
			    dtrace->reader->options->include_offset && dtrace->stack.count);
		cached = line_cache_add(cache, line, dtrace->names.items, dtrace->names.count);
	}
	ARRAY_PUSH(&dtrace->stack, cached);
}

static void take_count(struct dtrace *dtrace, struct chunk *chunk, struct span digits)
{
	struct profile *profile = dtrace->reader->profile;
	uint64_t count = 0;
	if (!span_to_u64(digits, &count))
		chunk->failure = "overflow: the count is 2^64 or more";
	node_id node = line_stack_node(&dtrace->stack, profile, PROFILE_ROOT);
	if (node == PROFILE_ROOT)
		node = profile_child(profile, node, profile_name(profile, SPAN(FRAME_UNKNOWN)));
	profile_add(profile, node, weight_of(count));
	dtrace->stack.count = 0;
}

static void take_line(struct dtrace *dtrace, struct chunk *chunk, struct span line)
{
	/* Counts are indented far, so skip that in strides. */
	struct span text = line;
	while (span_eat(&text, "       ")) {
	}
	text = span_trim(text);
	if (span_is_digits(text))
		take_count(dtrace, chunk, text);
	else if (!text.len || is_banner(text))
		return;
	else if (!span_starts(text, "dtrace: ") &&
		 (char_is_space(line.ptr[0]) || is_plainly_frame(text)))
		take_frame(dtrace, line);
	else
		reader_skip(dtrace->reader, chunk->line, line);
}

static void parse_dtrace(void *state, struct chunk *chunk)
{
	struct dtrace *dtrace = state;
	line_cache_trim(&dtrace->lines);
	line_cache_trim(&dtrace->leaf_lines);
	for (struct span rest = chunk->text; rest.len && !chunk->failure;) {
		size_t depth = dtrace->stack.count;
		if (rest.ptr[0] != '\n' && cache_for_next(dtrace) == &dtrace->lines)
			rest = line_cache_push_known(&dtrace->lines, &dtrace->stack, rest);
		chunk->line += dtrace->stack.count - depth;
		if (!rest.len)
			break;
		chunk->line++;
		size_t len = rest.ptr[0] == '\n' ? 1 : span_find_char(rest, '\n') + 1;
		if (len > 1)
			take_line(dtrace, chunk, span_take(rest, len));
		rest = span_drop(rest, len);
	}
	/* The input was cut off before the last count. */
	for (size_t i = 0; i < dtrace->stack.count; i++) {
		const struct cached_line *line = dtrace->stack.items[i];
		reader_skip(dtrace->reader, chunk->line - (dtrace->stack.count - 1 - i),
			    (struct span){line->text, line->len});
	}
	dtrace->stack.count = 0;
}

/* After a count. */
static size_t last_boundary(struct span text)
{
	while (text.len) {
		struct span line = span_cut_last_line(&text);
		if (span_is_digits(span_trim(line)))
			return text.len + line.len;
	}
	return 0;
}

static bool read_dtrace(struct reader *reader, struct error *err)
{
	static const struct chunk_parser parser = {
		.open = open_dtrace,
		.last_boundary = last_boundary,
		.parse = parse_dtrace,
		.close = close_dtrace,
	};
	return chunks_read(reader, &parser, err);
}

/* Without modules or addresses, it takes a text that is nearly all indented stacks. */
static enum format_match detect_dtrace(struct span head)
{
	size_t stacks = 0, strays = 0, pending = 0;
	struct span previous = SPAN("");
	while (head.len) {
		struct span line = span_cut(&head, '\n'), text = span_trim(line);
		if (span_starts(text, "CPU ") && is_banner(text))
			return MATCH_SURE;
		if (span_is_digits(text) && is_plainly_frame(span_trim(previous)) &&
		    (char_is_space(previous.ptr[0]) || span_find_char(previous, ' ') == SPAN_NONE))
			return MATCH_SURE;
		if (span_is_digits(text)) {
			stacks += pending > 0;
			strays += !pending;
			pending = 0;
		} else if (text.len) {
			pending += char_is_space(line.ptr[0]);
			strays += !char_is_space(line.ptr[0]);
		}
		previous = line;
	}
	return stacks && strays <= stacks + 2 ? MATCH_WEAK : MATCH_NO;
}

static const struct option_spec options[] = {
	{"includeoffset", 0, OPTION_FLAG, offsetof(struct collapse_options, include_offset), NULL,
	 "keep the offsets in all frames but the innermost"},
	{0},
};

const struct format format_dtrace = {
	.name = "dtrace",
	.summary = "DTrace stacks",
	.example = "dtrace -n 'profile-997 /pid == $target/ { @[ustack()] = count(); }' -c ./app | "
		   "stackcollapse-dtrace",
	.options = options,
	.detect = detect_dtrace,
	.read = read_dtrace,
	.empty_hint = "The script should aggregate by stack, as in @[ustack()] = count().",
};
