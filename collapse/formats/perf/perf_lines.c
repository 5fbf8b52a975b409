#include "collapse/formats/perf/perf_lines.h"

#include "core/base/byte_vector.h"

/* Until the lines outgrow a processor's own cache, comparing them whole is quicker. */
#define MANY_BYTES (1536u << 10)

/* A tab, an address in 16 columns, and a space. */
#define LEAD_BYTES 18
#define KEY_LEAD SPAN("\t0 ")
#define MAX_OFFSET_DIGITS 16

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

static inline size_t count_digits(struct span text)
{
	size_t count = 0;
	while (count < text.len && count < MAX_OFFSET_DIGITS && char_is_hex(text.ptr[count]))
		count++;
	return count;
}

/* The length of the line at the start of `text`, which follows the lead, if it is one of the
 * entry's; otherwise 0. */
static inline size_t match(const struct cached_line *line, struct span text)
{
	struct span key = {line->text, line->len};
	struct span head = span_drop(span_take(key, line->offset_at), KEY_LEAD.len);
	if (!span_equal(span_take(text, head.len), head))
		return 0;
	if (line->offset_at == line->len)
		return head.len;
	struct span tail = span_drop(key, line->offset_at + 1);
	size_t digits = count_digits(span_drop(text, head.len));
	bool same =
		digits && span_equal(span_take(span_drop(text, head.len + digits), tail.len), tail);
	return same ? head.len + digits + tail.len : 0;
}

/* The digits of the last "+0x12 (", or the empty span at the line's end. */
static struct span find_offset(struct span line)
{
	for (size_t plus = line.len;
	     (plus = span_find_last_char(span_take(line, plus), '+')) != SPAN_NONE;) {
		struct span rest = span_drop(line, plus);
		size_t digits = span_eat(&rest, "+0x") ? count_digits(rest) : 0;
		if (digits && span_starts(span_drop(rest, digits), " ("))
			return span_take(rest, digits);
	}
	return span_drop(line, line.len);
}

/* `line` follows the lead. */
static void make_key(struct perf_lines *lines, struct span line, struct span offset)
{
	struct buffer *key = &lines->scratch;
	size_t head_len = offset.ptr - line.ptr;
	key->len = 0;
	buffer_add(key, KEY_LEAD);
	buffer_add(key, span_take(line, head_len));
	lines->offset_at = (uint32_t)key->len;
	if (offset.len) {
		buffer_add_char(key, '0');
		buffer_add(key, span_drop(line, head_len + offset.len));
	}
	lines->key = buffer_span(key);
}

static struct span push_by_function(struct perf_lines *lines, struct line_stack *stack,
				    struct span text)
{
	struct cached_line *last = stack->count ? stack->items[stack->count - 1] : NULL;
	while (has_lead(text)) {
		struct span rest = span_drop(text, LEAD_BYTES);
		struct cached_line *line = last ? last->successor : NULL;
		size_t len = line ? match(line, rest) : 0;
		if (!len) {
			len = span_find_char(rest, '\n') + 1;
			make_key(lines, span_take(rest, len), find_offset(span_take(rest, len)));
			line = line_cache_find(&lines->cache, lines->key);
			if (!line || !line->offset_at)
				break;
			if (last)
				last->successor = line;
		}
		ARRAY_PUSH(stack, line);
		text = span_drop(rest, len);
		last = line;
	}
	return text;
}

struct span perf_lines_push_known(struct perf_lines *lines, struct line_stack *stack,
				  struct span text)
{
	return lines->by_function ? push_by_function(lines, stack, text)
				  : line_cache_push_known(&lines->cache, stack, text);
}

struct cached_line *perf_lines_find(struct perf_lines *lines, struct span text,
				    const struct perf_frame *frame)
{
	lines->key = text;
	lines->offset_at = 0;
	if (lines->by_function && has_lead(text)) {
		struct span rest = span_drop(text, LEAD_BYTES), offset = find_offset(rest);
		/* Digits anywhere but at the symbol's end may be part of a name. */
		if (!offset.len || offset.ptr + offset.len == frame->symbol.ptr + frame->symbol.len)
			make_key(lines, rest, offset);
	}
	struct cached_line *line = line_cache_find(&lines->cache, lines->key);
	if (line && lines->offset_at)
		line->offset_at = lines->offset_at;
	return line;
}

struct cached_line *perf_lines_add(struct perf_lines *lines, const name_id *names,
				   size_t name_count)
{
	struct cached_line *line = line_cache_add(&lines->cache, lines->key, names, name_count);
	line->offset_at = lines->offset_at;
	lines->sharable_bytes += has_lead(lines->key) ? lines->key.len : 0;
	return line;
}

void perf_lines_trim(struct perf_lines *lines, bool addresses_matter)
{
	if (!lines->by_function && !addresses_matter && lines->sharable_bytes > MANY_BYTES) {
		line_cache_release(&lines->cache);
		lines->by_function = true;
	}
	line_cache_trim(&lines->cache);
}

void perf_lines_release(struct perf_lines *lines)
{
	line_cache_release(&lines->cache);
	buffer_release(&lines->scratch);
}
