#include "collapse/formats/perf/perf_lines.h"

#include "core/base/byte_vector.h"
#include "core/base/hash.h"

/* Until the lines outgrow a processor's own cache, comparing them whole is quicker. */
#define MANY_BYTES (640u << 10)

/* A tab, an address in 16 columns, and a space. */
#define LEAD_BYTES 18
#define KEY_LEAD SPAN("\t0 ")
#define USUAL_ENTRY_BYTES 256
#define GUESS_COUNT (1u << 15)

static inline bool has_lead(struct span text)
{
	if (text.len <= LEAD_BYTES || text.ptr[0] != '\t' || text.ptr[LEAD_BYTES - 1] != ' ' ||
	    text.ptr[LEAD_BYTES - 2] == ' ')
		return false;
	byte_vector before = byte_vector_load(text.ptr), c = byte_vector_load(text.ptr + 1);
	byte_vector padding = (c == ' ') & ((before == ' ') | (before == '\t'));
	return !byte_vector_any(
		~(padding | byte_vector_within(c, '0', '9') | byte_vector_within(c, 'a', 'f')));
}

/* At most a vector's length. */
static inline size_t count_digits(const char *at, const char *end)
{
	char last[sizeof(byte_vector)];
	if (end - at < (ptrdiff_t)sizeof last)
		at = memcpy(memset(last, 0, sizeof last), at, end - at);
	byte_vector c = byte_vector_load(at);
	return byte_vector_zeros_at_start(
		~(byte_vector_within(c, '0', '9') | byte_vector_within(c | 0x20, 'a', 'f')));
}

static inline bool starts_with(const char *at, const char *end, const char *text, size_t len)
{
	return len <= (size_t)(end - at) && memcmp(at, text, len) == 0;
}

/* The end of the line at `at`, which follows the lead, if it is one of the entry's; or NULL. */
static inline const char *match(const struct cached_line *line, const char *at, const char *end)
{
	size_t head_len = line->offset_at - KEY_LEAD.len;
	if (!starts_with(at, end, line->text + KEY_LEAD.len, head_len))
		return NULL;
	at += head_len;
	if (line->offset_at == line->len)
		return at;
	size_t digits = count_digits(at, end), tail_len = line->len - line->offset_at - 1;
	at += digits;
	return digits && starts_with(at, end, line->text + line->offset_at + 1, tail_len)
		       ? at + tail_len
		       : NULL;
}

/* The digits of the last "+0x12 (", or the empty span at the line's end. */
static struct span find_offset(struct span line)
{
	for (size_t plus = line.len;
	     (plus = span_find_last_char(span_take(line, plus), '+')) != SPAN_NONE;) {
		struct span rest = span_drop(line, plus);
		size_t digits =
			span_eat(&rest, "+0x") ? count_digits(rest.ptr, line.ptr + line.len) : 0;
		if (digits && span_starts(span_drop(rest, digits), " ("))
			return span_take(rest, digits);
	}
	return span_drop(line, line.len);
}

/* `line` follows the lead. */
static void make_key(struct perf_lines *lines, struct span line, struct span offset)
{
	struct buffer *key = &lines->key;
	size_t head_len = offset.ptr - line.ptr;
	key->len = 0;
	buffer_add(key, KEY_LEAD);
	buffer_add(key, span_take(line, head_len));
	lines->offset_at = (uint32_t)key->len;
	if (offset.len) {
		buffer_add_char(key, '0');
		buffer_add(key, span_drop(line, head_len + offset.len));
	}
}

/* Addresses that differ only in their last two digits are mostly in one function. */
static inline uint16_t region_of(const char *lead)
{
	return hash_u64(hash_load(lead + 7) + (hash_load(lead) << 1)) % GUESS_COUNT;
}

static inline void prefetch(const struct cached_line *line)
{
	for (uintptr_t at = 0; line && at < USUAL_ENTRY_BYTES; at += 64)
		__builtin_prefetch((const void *)((uintptr_t)line + at));
}

static struct span push_by_function(struct perf_lines *lines, struct line_stack *stack,
				    struct span text)
{
	const char *at = text.ptr, *end = text.ptr + text.len;
	struct cached_line *last = NULL;
	while (has_lead((struct span){at, end - at})) {
		uint16_t region = region_of(at);
		bool as_before = last && last->successor_region == region;
		struct cached_line *line = as_before ? last->successor : lines->guesses[region];
		const char *start = at + LEAD_BYTES, *next = NULL;
		if (line) {
			prefetch(line);
			prefetch(line->successor);
			next = match(line, start, end);
		}
		if (!next) {
			next = (const char *)memchr(start, '\n', end - start) + 1;
			struct span rest = {start, next - start};
			make_key(lines, rest, find_offset(rest));
			line = line_cache_find(&lines->functions, buffer_span(&lines->key));
			if (!line)
				break;
			lines->guesses[region] = line;
		}
		if (last) {
			last->successor = line;
			last->successor_region = region;
		}
		ARRAY_PUSH(stack, line);
		last = line;
		at = next;
	}
	return (struct span){at, end - at};
}

struct span perf_lines_push_known(struct perf_lines *lines, struct line_stack *stack,
				  struct span text)
{
	return lines->guesses ? push_by_function(lines, stack, text)
			      : line_cache_push_known(&lines->whole, stack, text);
}

/* The entry that stands for the line in stacks. */
static struct cached_line *entry_for(struct perf_lines *lines, struct cached_line *function)
{
	if (!function || lines->guesses)
		return function;
	lines->copied_bytes += lines->text.len;
	struct cached_line *line = line_cache_add(
		&lines->whole, lines->text, function->text + function->len, function->name_count);
	line->ends_stack = function->ends_stack;
	return line;
}

struct cached_line *perf_lines_find(struct perf_lines *lines, struct span text,
				    const struct perf_frame *frame)
{
	lines->text = text;
	lines->offset_at = 0;
	struct cached_line *line = line_cache_find(&lines->whole, text);
	if (line || lines->addresses_matter || !has_lead(text))
		return line;
	struct span rest = span_drop(text, LEAD_BYTES), offset = find_offset(rest);
	/* Digits anywhere but at the symbol's end may be part of a name. */
	if (offset.len && offset.ptr + offset.len != frame->symbol.ptr + frame->symbol.len)
		return NULL;
	make_key(lines, rest, offset);
	return entry_for(lines, line_cache_find(&lines->functions, buffer_span(&lines->key)));
}

struct cached_line *perf_lines_add(struct perf_lines *lines, const name_id *names,
				   size_t name_count, bool ends_stack)
{
	bool shared = lines->offset_at;
	struct cached_line *line =
		line_cache_add(shared ? &lines->functions : &lines->whole,
			       shared ? buffer_span(&lines->key) : lines->text, names, name_count);
	line->offset_at = lines->offset_at;
	line->ends_stack = ends_stack;
	return shared ? entry_for(lines, line) : line;
}

void perf_lines_trim(struct perf_lines *lines)
{
	line_cache_trim(&lines->whole);
	bool emptied = line_cache_trim(&lines->functions);
	if (lines->copied_bytes > MANY_BYTES && (emptied || !lines->guesses)) {
		line_cache_release(&lines->whole);
		free(lines->guesses);
		/* NOLINTNEXTLINE(bugprone-sizeof-expression): they are pointers. */
		lines->guesses = mem_zalloc(GUESS_COUNT, sizeof *lines->guesses);
	}
}

void perf_lines_release(struct perf_lines *lines)
{
	line_cache_release(&lines->whole);
	line_cache_release(&lines->functions);
	free(lines->guesses);
	buffer_release(&lines->key);
}
