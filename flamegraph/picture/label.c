#include "flamegraph/picture/label.h"

#include "core/base/memory.h"
#include "core/base/text.h"
#include "demangle/function_name.h"

#define FEWEST_LETTERS 3

static size_t columns_of(uint32_t c)
{
	bool wide = (c >= 0x1100 && c <= 0x115f) || (c >= 0x2e80 && c <= 0xd7a3) ||
		    (c >= 0xf900 && c <= 0xfaff) || (c >= 0xff00 && c <= 0xff60) || c >= 0x1f300;
	return wide ? 2 : 1;
}

static bool is_printable(uint32_t c)
{
	bool noncharacter = (c >= 0xfdd0 && c <= 0xfdef) || (c & 0xfffe) == 0xfffe;
	return c >= ' ' && !(c >= 0x7f && c <= 0x9f) && !noncharacter;
}

size_t label_columns(struct span text)
{
	size_t columns = 0;
	while (text.len)
		columns += columns_of(text_next(&text));
	return columns;
}

/* No character has more than four bytes to a column, so long texts need not be measured. */
static bool fits(struct span text, size_t columns)
{
	return text.len <= columns || (text.len / 4 <= columns && label_columns(text) <= columns);
}

void label_add_clipped(struct buffer *out, struct span text, size_t columns)
{
	bool whole = fits(text, columns);
	if (!whole && columns <= FEWEST_LETTERS)
		return;
	for (size_t used = whole ? 0 : 1; text.len;) {
		uint32_t c = text_next(&text);
		used += columns_of(c);
		if (used > columns)
			break;
		text_add_code_point(out, is_printable(c) ? c : c == '\t' ? ' ' : TEXT_REPLACEMENT);
	}
	if (!whole)
		buffer_add_string(out, "…");
}

/* The length of the path's first segment, and of the separator that follows it. */
static size_t segment_length(struct span path, bool dotted, size_t *separator)
{
	size_t depth = 0;
	for (size_t at = 0; at < path.len; at++) {
		char c = path.ptr[at];
		if (c == '<' || c == '(' || c == '[' || c == '{')
			depth++;
		else if (depth && (c == '>' || c == ')' || c == ']' || c == '}'))
			depth--;
		if (depth)
			continue;
		if (c == ':' && span_starts(span_drop(path, at), "::"))
			*separator = 2;
		else
			*separator = c == '`' || (dotted && (c == '.' || c == '/'));
		if (*separator)
			return at;
	}
	*separator = 0;
	return path.len;
}

/* "T" for "<&a::T as b::Trait>", "<impl b::Trait for a::T>" and "<a::T>". */
static struct span type_of(struct span segment)
{
	struct span type = segment;
	if (!span_eat(&type, "<") || !span_eat_end(&type, ">"))
		return segment;
	type = span_take(type, span_find(type, " as "));
	size_t start = type.len;
	while (start && !strchr(": <&*", type.ptr[start - 1]))
		start--;
	type = span_drop(type, start);
	if (!span_starts(type, "["))
		span_eat_end(&type, "]");
	return type.len ? type : segment;
}

/* A closure or a compiler's clone, which says nothing without what precedes it. */
static bool is_minor(struct span segment)
{
	static const char *const words[] = {"cold", "constprop", "isra",
					    "llvm", "lto_priv",	 "part"};
	for (size_t i = 0; i < COUNT_OF(words); i++)
		if (span_is(segment, words[i]))
			return true;
	if (span_starts(segment, "func"))
		return span_is_digits(span_drop(segment, strlen("func")));
	return !segment.len || segment.ptr[0] == '{' || char_is_digit(segment.ptr[0]) ||
	       span_is(segment, "operator()");
}

static void add_by_segments(struct buffer *out, struct span name, size_t columns)
{
	bool dotted = !span_contains(name, "::") && !span_contains(name, " ");
	struct buffer path = {0};
	ARRAY(size_t) starts = {0};
	size_t major_start = 0, major_length = name.len;
	while (name.len) {
		size_t separator, len = segment_length(name, dotted, &separator);

		struct span segment =
			separator ? type_of(span_take(name, len)) : span_take(name, len);
		if (!starts.count || !is_minor(segment)) {
			ARRAY_PUSH(&starts, path.len);
			major_start = path.len;
			major_length = segment.len;
		}
		buffer_add(&path, segment);
		buffer_add(&path, span_take(span_drop(name, len), separator));
		name = span_drop(name, len + separator);
	}

	struct span label = span_take(span_drop(buffer_span(&path), major_start), major_length);
	for (size_t i = starts.count;
	     i-- && fits(span_drop(buffer_span(&path), starts.items[i]), columns);)
		label = span_drop(buffer_span(&path), starts.items[i]);
	label_add_clipped(out, label, columns);
	free(starts.items);
	buffer_release(&path);
}

void label_add(struct buffer *out, struct span name, size_t columns)
{
	if (fits(name, columns)) {
		label_add_clipped(out, name, columns);
		return;
	}
	if (columns < FEWEST_LETTERS)
		return;
	struct buffer plain = {0};
	function_name_add_without_generics(&plain, name);
	if (fits(buffer_span(&plain), columns))
		label_add_clipped(out, buffer_span(&plain), columns);
	else
		add_by_segments(out, buffer_span(&plain), columns);
	buffer_release(&plain);
}
