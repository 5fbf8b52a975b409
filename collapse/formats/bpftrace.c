/* The maps that bpftrace prints. A key is a list of stacks and plain values, any of which may be
 * empty:
 *
 *	@cpu[
 *	    vfs_write+181
 *	,
 *	    main+81
 *	, kiln]: 5
 *
 * The plain values are the roots, then come the user frames, then the kernel's. */
#include "collapse/formats/line_format.h"

#include "core/base/bounds.h"

/* A run of `frames`, innermost first. */
struct stack_part {
	size_t start, count;
	bool kernel;
};

struct entry {
	name_id map;
	node_id node;
	struct weight weight;
};

struct bpftrace {
	struct names *maps;
	/* Which map counts is known only at the end: entries whose stack is empty may come first.
	 */
	ARRAY(struct entry) entries;
	name_id chosen_map;

	/* The entry that is being read. */
	name_id map; /* NAME_NONE between entries */
	ARRAY(name_id) values;
	ARRAY(name_id) frames;
	ARRAY(struct stack_part) stacks;
	bool in_stack;
};

/* How kernel stacks begin. They tell [ustack, kstack] from the usual [kstack, ustack]. */
static const char *const kernel_entries[] = {
	"entry_SYS",
	"asm_",
	"ret_from_",
	"do_syscall_",
	"el0",
	"el1",
	"page_fault",
	"0xffff",
	"secondary_startup",
	"common_startup",
	"apic_timer_interrupt",
};

static bool is_kernel_entry(struct span frame)
{
	for (size_t i = 0; i < COUNT_OF(kernel_entries); i++)
		if (span_starts(frame, kernel_entries[i]))
			return true;
	return false;
}

/* Removes "@name[" and gives the name with its "@". */
static bool cut_map(struct span *line, struct span *map)
{
	if (!span_starts(*line, "@"))
		return false;
	size_t end = 1;
	while (end < line->len && (char_is_letter(line->ptr[end]) ||
				   char_is_digit(line->ptr[end]) || line->ptr[end] == '_'))
		end++;
	if (!span_starts(span_drop(*line, end), "["))
		return false;
	*map = span_take(*line, end);
	*line = span_drop(*line, end + 1);
	return true;
}

/* "main+46", "main+46@kiln.c:7", "0x4011d6" or, in perf mode, "4011d6 main+46 (/bin/kiln)". */
static name_id parse_frame(struct reader *reader, struct span text)
{
	struct span rest = text, module = SPAN("");
	uint64_t address;
	bool addressed = span_hex_to_u64(span_cut_word(&rest), &address) && rest.len;
	if (addressed) {
		text = span_trim(rest);
		size_t open = span_find(text, " (/");
		open = open == SPAN_NONE ? span_find(text, " ([") : open;
		if (open != SPAN_NONE && span_eat_end(&text, ")")) {
			module = span_drop(text, open + 2);
			text = span_take(text, open);
		}
		if (module.len && span_starts(text, "0x"))
			return frame_for_module(reader->profile, module);
	}
	span_eat(&text, "[inlined] ");
	size_t at = span_find_char(text, '@');
	if (at != SPAN_NONE && span_contains(span_take(text, at), "+"))
		text = span_take(text, at);
	return reader_symbol(reader, text);
}

static void add_frame(struct reader *reader, struct bpftrace *maps, struct span text)
{
	if (!maps->in_stack)
		ARRAY_PUSH(&maps->stacks, (struct stack_part){.start = maps->frames.count});
	maps->in_stack = true;
	ARRAY_PUSH(&maps->frames, parse_frame(reader, text));
	struct stack_part *stack = &maps->stacks.items[maps->stacks.count - 1];
	stack->count++;
	stack->kernel = is_kernel_entry(text);
}

static void add_values(struct reader *reader, struct bpftrace *maps, struct span text)
{
	maps->in_stack = false;
	while (text.len && maps->values.count <= MAX_STACK_DEPTH) {
		struct span value = span_trim(span_cut(&text, ','));
		if (value.len)
			ARRAY_PUSH(&maps->values, reader_label(reader, value));
	}
}

static node_id entry_node(struct reader *reader, const struct bpftrace *maps)
{
	struct profile *profile = reader->profile;
	node_id node = PROFILE_ROOT;
	for (size_t i = 0; i < maps->values.count; i++) {
		name_id name = maps->values.items[i];
		if (!i)
			name = reader_thread(reader, names_text(profile->names, name));
		node = profile_child(profile, node, name);
	}
	for (int kernel = 0; kernel <= 1; kernel++) {
		for (size_t i = maps->stacks.count; i--;) {
			struct stack_part stack = maps->stacks.items[i];
			if (stack.kernel == kernel)
				node = profile_stack_from_leaf(profile, node,
							       maps->frames.items + stack.start,
							       stack.count);
		}
	}
	return node ? node : profile_child(profile, node, profile_name(profile, SPAN("")));
}

static void finish_entry(struct reader *reader, struct bpftrace *maps, struct weight weight)
{
	struct span map = names_text(maps->maps, maps->map);
	if (maps->frames.count && maps->chosen_map == NAME_NONE && !reader->options->map_name)
		maps->chosen_map = maps->map;
	if (maps->frames.count && maps->map != maps->chosen_map && !reader->options->map_name)
		profile_note(reader->profile,
			     "only the map %s is counted; --map %.*s takes that one instead",
			     names_text(maps->maps, maps->chosen_map).ptr, LINE_EXCERPT(map));
	else
		ARRAY_PUSH(&maps->entries,
			   (struct entry){maps->map, entry_node(reader, maps), weight});
}

/* The part of a key that is no frame, and perhaps its end: ", kiln]: 5". */
static bool read_key_text(struct line_parser *parser, struct bpftrace *maps, struct span line,
			  struct span text)
{
	size_t close = span_find_last_char(text, ']');
	struct span value = span_drop(text, close);
	if (!span_eat(&value, "]:")) {
		add_values(parser->reader, maps, text);
		return true;
	}
	add_values(parser->reader, maps, span_take(text, close));
	/* stats() prints "count 3, average 2, total 6". */
	struct weight weight;
	enum weight_syntax syntax = weight_parse(span_cut_last_word(&value), &weight);
	if (syntax == WEIGHT_TOO_LARGE)
		return line_fail(parser, "the count is 2^64 or more");
	if (syntax == WEIGHT_VALID)
		finish_entry(parser->reader, maps, weight);
	else
		line_skip(parser, line);
	maps->map = NAME_NONE;
	return true;
}

static bool on_line(struct line_parser *parser, struct span line, void *context)
{
	struct bpftrace *maps = context;
	struct span text = span_trim(line), map;
	if (maps->frames.count + maps->values.count > MAX_STACK_DEPTH)
		return line_fail(parser, "a stack is deeper than the limit of %u frames",
				 MAX_STACK_DEPTH);
	span_eat(&text, "^C");
	if (cut_map(&text, &map)) {
		if (maps->map != NAME_NONE)
			line_skip(parser, SPAN("(an entry without its count)"));
		maps->map = names_intern(maps->maps, map);
		maps->values.count = maps->frames.count = maps->stacks.count = 0;
		return read_key_text(parser, maps, line, text);
	}
	if (!text.len || span_starts(line, "Attaching ") || span_starts(line, "Attached "))
		return true;
	if (maps->map != NAME_NONE && (text.ptr[0] == ',' || text.ptr[0] == ']'))
		return read_key_text(parser, maps, line, text);
	if (maps->map != NAME_NONE && char_is_space(line.ptr[0]))
		add_frame(parser->reader, maps, text);
	else
		line_skip(parser, line);
	return true;
}

static bool on_end(struct line_parser *parser, struct span line, void *context)
{
	struct bpftrace *maps = context;
	struct profile *profile = parser->reader->profile;
	(void)line;
	if (maps->map != NAME_NONE)
		profile_note(profile, "the input ends inside an entry, which is left out");
	for (size_t i = 0; i < maps->entries.count; i++)
		if (maps->entries.items[i].map == maps->chosen_map)
			profile_add_untimed(profile, maps->entries.items[i].node,
					    maps->entries.items[i].weight);
	return true;
}

static bool read_bpftrace(struct reader *reader, struct error *err)
{
	struct bpftrace maps = {.maps = names_new(), .chosen_map = NAME_NONE, .map = NAME_NONE};
	const char *wanted = reader->options->map_name;
	if (wanted) {
		char *name = mem_format("@%s", wanted + (wanted[0] == '@'));
		maps.chosen_map = names_intern(maps.maps, span_of(name));
		free(name);
	}
	bool ok = line_format_read(reader, on_line, on_end, &maps, err);
	names_free(maps.maps);
	free(maps.entries.items);
	free(maps.values.items);
	free(maps.frames.items);
	free(maps.stacks.items);
	return ok;
}

static bool opens_stack(struct span line)
{
	struct span map;
	span_eat(&line, "^C");
	return cut_map(&line, &map) && (!line.len || span_ends(line, ","));
}

static bool is_flat_entry(struct span line)
{
	struct span map;
	return cut_map(&line, &map) && span_contains(line, "]: ");
}

static enum format_match detect(struct span head)
{
	return line_format_any(head, opens_stack) || line_format_any(head, is_flat_entry)
		       ? MATCH_SURE
		       : MATCH_NO;
}

static const struct option_spec options[] = {
	{"map", 0, OPTION_TEXT, offsetof(struct collapse_options, map_name), "NAME",
	 "count this bpftrace map, not the first one that has stacks"},
	{0},
};

const struct format format_bpftrace = {
	.name = "bpftrace",
	.summary = "the maps of stacks that bpftrace prints",
	.example = "bpftrace -e 'profile:hz:99 { @[kstack, ustack, comm] = count(); }' > maps.txt; "
		   "stackcollapse-bpftrace maps.txt",
	.options = options,
	.detect = detect,
	.read = read_bpftrace,
	.empty_hint = "Expected a map of counts or sums with kstack or ustack in its key.",
};
