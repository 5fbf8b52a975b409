/* Folded stacks: "main;parse 12", or "main;parse BEFORE AFTER" in a differential file. */
#include "collapse/formats/format.h"
#include "collapse/text/chunks.h"
#include "core/base/bounds.h"
#include "core/base/text.h"

/* From so many undecided lines on, enough repeats settle the matter before the end. */
#define MANY_LINES (1u << 19)

/* A caller in the previous line. Sorted lines share most of theirs. */
struct caller {
	size_t end; /* the offset after its `;` */
	node_id node;
};

/* A line that ends in two numbers, while it is open whether the first belongs to a name. */
struct undecided_line {
	node_id parent;
	name_id text; /* the last frame and the first number, in `undecided_texts` */
	struct weight after;
};

struct folded {
	struct reader *reader;
	enum folded_columns columns;
	ARRAY(struct caller) callers;
	ARRAY(struct undecided_line) undecided;
	struct names *undecided_texts;
	uint64_t lines, two_number_lines; /* of a plain file */
};

static void *open_folded(struct reader *reader, const void *first)
{
	struct folded *folded = mem_zalloc(1, sizeof *folded);
	folded->reader = reader;
	folded->columns =
		first ? ((const struct folded *)first)->columns : reader->options->columns;
	folded->undecided_texts = names_new();
	return folded;
}

static void close_folded(void *state)
{
	struct folded *folded = state;
	free(folded->callers.items);
	free(folded->undecided.items);
	names_free(folded->undecided_texts);
	free(folded);
}

/* Removes the last word, if it is a count. */
static enum weight_syntax cut_count(struct span *text, struct weight *count)
{
	struct span rest = *text;
	enum weight_syntax syntax = weight_parse(span_cut_last_word(&rest), count);
	if (syntax == WEIGHT_VALID)
		*text = span_trim_end(rest);
	return syntax;
}

static bool ends_in_count(struct span leaf)
{
	struct weight count;
	return leaf.len && char_is_digit(leaf.ptr[leaf.len - 1]) &&
	       cut_count(&leaf, &count) == WEIGHT_VALID && leaf.len;
}

/* Files that were joined with cat keep their byte order marks. */
static struct span drop_indent(struct span line)
{
	span_eat(&line, TEXT_BYTE_ORDER_MARK);
	return span_trim_start(line);
}

/* A thread's name may start with `#` too. */
static bool is_comment(struct span line)
{
	struct weight count;
	return span_eat(&line, "#") &&
	       (!line.len || char_is_space(line.ptr[0]) || line.ptr[0] == '#' ||
		cut_count(&line, &count) != WEIGHT_VALID);
}

/* Some writers put a `;` after every frame, the last too. */
static node_id leaf_node(struct folded *folded, node_id parent, struct span leaf)
{
	if (!leaf.len && parent != PROFILE_ROOT)
		return parent;
	return profile_child(folded->reader->profile, parent, reader_label(folded->reader, leaf));
}

static void add_line(struct folded *folded, node_id parent, struct span leaf, struct weight count)
{
	struct profile *profile = folded->reader->profile;
	struct weight before = {0};
	bool differential = folded->columns == COLUMNS_DIFFERENTIAL;
	if (differential)
		cut_count(&leaf, &before);
	else
		folded->two_number_lines += ends_in_count(leaf);
	folded->lines++;
	node_id node = leaf_node(folded, parent, leaf);
	profile_add(profile, node, count);
	if (differential)
		profile_add_before(profile, node, before);
}

static void decide(struct folded *folded, enum folded_columns columns)
{
	folded->columns = columns;
	for (size_t i = 0; i < folded->undecided.count; i++) {
		const struct undecided_line *line = &folded->undecided.items[i];
		add_line(folded, line->parent, names_text(folded->undecided_texts, line->text),
			 line->after);
	}
	folded->undecided.count = 0;
}

/* How many different stacks there are if each line has two counts. */
static size_t count_differential_stacks(const struct folded *folded)
{
	struct names *stacks = names_new();
	struct buffer key = {0};
	for (size_t i = 0; i < folded->undecided.count; i++) {
		const struct undecided_line *line = &folded->undecided.items[i];
		struct span leaf = names_text(folded->undecided_texts, line->text);
		span_cut_last_word(&leaf);
		key.len = 0;
		buffer_add_bytes(&key, &line->parent, sizeof line->parent);
		buffer_add(&key, leaf);
		names_intern(stacks, buffer_span(&key));
	}
	size_t count = names_count(stacks);
	names_free(stacks);
	buffer_release(&key);
	return count;
}

/* Steps through the frames that are not yet in `callers`, and leaves the last one in `stack`. */
static node_id walk_callers(struct folded *folded, struct span *stack)
{
	struct caller last = {0, PROFILE_ROOT};
	if (folded->callers.count)
		last = folded->callers.items[folded->callers.count - 1];
	*stack = last.end ? span_drop(*stack, last.end) : *stack;
	for (size_t len; (len = span_find_char(*stack, ';')) != SPAN_NONE &&
			 folded->callers.count <= MAX_STACK_DEPTH;) {
		struct span frame = span_take(*stack, len);
		name_id name = reader_label(folded->reader, last.end ? frame : drop_indent(frame));
		last.node = profile_child(folded->reader->profile, last.node, name);
		last.end += len + 1;
		ARRAY_PUSH(&folded->callers, last);
		*stack = span_drop(*stack, len + 1);
	}
	if (!last.end)
		*stack = drop_indent(*stack);
	return last.node;
}

static void parse_line(struct folded *folded, struct chunk *chunk, struct span line)
{
	if (is_comment(drop_indent(line)) || !span_trim_end(line).len)
		return;
	struct span stack = line;
	struct weight count;
	enum weight_syntax syntax = cut_count(&stack, &count);
	if (syntax == WEIGHT_TOO_LARGE)
		chunk->failure = "overflow: the count is 2^64 or more";
	if (syntax != WEIGHT_VALID) {
		reader_skip(folded->reader, chunk->line, line);
		return;
	}
	node_id parent = walk_callers(folded, &stack);
	if (folded->columns == COLUMNS_DETECT && ends_in_count(stack)) {
		name_id text = names_intern(folded->undecided_texts, stack);
		ARRAY_PUSH(&folded->undecided, (struct undecided_line){parent, text, count});
		size_t lines = folded->undecided.count;
		if (lines >= MANY_LINES && !(lines & (lines - 1)) &&
		    count_differential_stacks(folded) * 2 <= lines)
			decide(folded, COLUMNS_PLAIN);
		return;
	}
	if (folded->columns == COLUMNS_DETECT)
		decide(folded, COLUMNS_PLAIN);
	if (folded->columns == COLUMNS_DIFFERENTIAL && !ends_in_count(stack))
		chunk->failure = "a line of a differential profile needs two counts";
	else
		add_line(folded, parent, stack, count);
}

static void parse_folded(void *state, struct chunk *chunk)
{
	struct folded *folded = state;
	struct span rest = chunk->text, previous = SPAN("");
	while (rest.len && !chunk->failure) {
		chunk->line++;
		size_t shared = span_common_length(previous, rest);
		while (folded->callers.count &&
		       folded->callers.items[folded->callers.count - 1].end > shared)
			folded->callers.count--;
		previous = span_take(rest, shared + span_find_char(span_drop(rest, shared), '\n'));
		rest = span_drop(rest, previous.len + 1);
		parse_line(folded, chunk, previous);
	}
}

static size_t last_boundary(struct span text)
{
	return text.len;
}

static bool is_settled(const void *state)
{
	return ((const struct folded *)state)->columns != COLUMNS_DETECT;
}

static void note_ambiguity(const struct folded *folded, const char *how_many)
{
	bool plain = folded->columns == COLUMNS_PLAIN;
	profile_note(folded->reader->profile,
		     "%s is ambiguous: %s line ends in two numbers. The first was read as %s; if "
		     "that is wrong, pass --columns %s.",
		     input_name(folded->reader->input), how_many,
		     plain ? "part of a name" : "the earlier count of a differential profile",
		     plain ? "differential" : "plain");
}

static void merge_folded(void *first, const void *other)
{
	struct folded *into = first;
	const struct folded *from = other;
	into->lines += from->lines;
	into->two_number_lines += from->two_number_lines;
}

static bool finish_folded(void *state, struct error *err)
{
	(void)err;
	struct folded *folded = state;
	if (folded->columns == COLUMNS_DETECT) {
		/* A tool that writes differences gives each stack once, so repeats suggest names
		 * such as "worker 1" and "worker 2". */
		size_t lines = folded->undecided.count, stacks = count_differential_stacks(folded);
		decide(folded, stacks * 2 <= lines ? COLUMNS_PLAIN : COLUMNS_DIFFERENTIAL);
		if (lines == 1 || stacks < lines)
			note_ambiguity(folded, "every");
	} else if (folded->reader->options->columns == COLUMNS_DETECT &&
		   folded->two_number_lines * 10 > folded->lines * 9) {
		note_ambiguity(folded, "nearly every");
	}
	return true;
}

static bool read_folded(struct reader *reader, struct error *err)
{
	static const struct chunk_parser parser = {
		.open = open_folded,
		.last_boundary = last_boundary,
		.parse = parse_folded,
		.settled = is_settled,
		.merge = merge_folded,
		.finish = finish_folded,
		.close = close_folded,
	};
	return chunks_read(reader, &parser, err);
}

/* A table of numbers has counts too. */
static bool has_name(struct span stack)
{
	for (size_t i = 0; i < stack.len; i++)
		if (char_is_letter(stack.ptr[i]) || (stack.ptr[i] & 0x80) || stack.ptr[i] == '?')
			return true;
	return false;
}

/* In prose and in code, a space follows. */
static bool has_caller(struct span stack)
{
	for (span_cut(&stack, ';'); stack.len; span_cut(&stack, ';'))
		if (!char_is_space(stack.ptr[0]))
			return true;
	return false;
}

/* Any text has some lines that end in a number. Ours are most of the lines, or come in a run after
 * a program's own output. */
static enum format_match detect_folded(struct span head)
{
	enum {
		FEW_LINES = 3,
		STACKS_PER_STRAY = 10,
	};
	size_t stacks = 0, others = 0, nested = 0, run = 0, longest_run = 0;
	while (head.len) {
		struct span line = span_trim(span_cut(&head, '\n'));
		struct weight count;
		if (!line.len || is_comment(line))
			continue;
		bool counted = cut_count(&line, &count) != WEIGHT_NOT_A_NUMBER;
		bool calls = has_caller(line);
		/* A line may be longer than all that we are shown. */
		if (counted ? calls || (has_name(line) && !span_contains(line, "; "))
			    : calls && !head.len && line.len > MAX_NAME_BYTES) {
			stacks++;
			nested += calls;
			run += calls;
			longest_run = run > longest_run ? run : longest_run;
		} else {
			others++;
			run = 0;
		}
	}
	bool fits = nested ? longest_run >= FEW_LINES || others <= stacks + FEW_LINES
			   : stacks && others <= stacks &&
				     others <= FEW_LINES + stacks / STACKS_PER_STRAY;
	return fits ? MATCH_WEAK : MATCH_NO;
}

static const struct option_spec options[] = {
	{"columns", 0, OPTION_CHOICE, offsetof(struct collapse_options, columns), "KIND",
	 "whether folded lines end in one count or in two",
	 (const char *const[]){"detect", "plain", "differential", NULL}},
	{0},
};

const struct format format_folded = {
	.name = "folded",
	.summary = "folded stacks",
	.example = "stackcollapse-folded monday.folded tuesday.folded > week.folded",
	.options = options,
	.detect = detect_folded,
	.read = read_folded,
	.empty_hint =
		"Each line should be frames, a space and a count above zero: \"main;parse 12\".",
};
