#include "core/base/text.h"

#include "core/base/byte_vector.h"

uint32_t text_next(struct span *text)
{
	const unsigned char *bytes = (const unsigned char *)text->ptr;
	uint32_t lead = bytes[0];
	if (lead < 0xc2 || lead > 0xf4) {
		*text = span_drop(*text, 1);
		return lead < 0x80 ? lead : TEXT_REPLACEMENT;
	}
	/* The second byte's range rules out overlong forms, surrogates and values past U+10FFFF. */
	size_t len = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4, at = 1;
	unsigned low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
	unsigned high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
	uint32_t code_point = lead & (0x7f >> len);
	for (; at < len && at < text->len && bytes[at] >= low && bytes[at] <= high; at++) {
		code_point = code_point << 6 | (bytes[at] & 0x3f);
		low = 0x80;
		high = 0xbf;
	}
	*text = span_drop(*text, at);
	return at == len ? code_point : TEXT_REPLACEMENT;
}

void text_add_code_point(struct buffer *out, uint32_t code_point)
{
	if (code_point < 0x80) {
		buffer_add_char(out, (char)code_point);
		return;
	}
	if (code_point > 0x10ffff || (code_point >= 0xd800 && code_point <= 0xdfff))
		code_point = TEXT_REPLACEMENT;
	int more = code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
	buffer_add_char(out, (char)(0xff80 >> more | code_point >> 6 * more));
	while (more--)
		buffer_add_char(out, (char)(0x80 | (code_point >> 6 * more & 0x3f)));
}

/* How many bytes at the start are printable ASCII and not among `special`. Inlined, so that the
 * comparisons with `special` are unrolled. */
__attribute__((always_inline)) static inline size_t plain_length(struct span text,
								 struct span special)
{
	size_t at = 0;
	for (; at + sizeof(byte_vector) <= text.len; at += sizeof(byte_vector)) {
		byte_vector bytes = byte_vector_load(text.ptr + at);
		byte_vector found = (bytes < ' ') | (bytes == 0x7f);
#pragma GCC unroll 8
		for (size_t i = 0; i < special.len; i++)
			found |= bytes == (signed char)special.ptr[i];
		if (byte_vector_any(found))
			return at + byte_vector_zeros_at_start(found);
	}
	for (; at < text.len; at++) {
		bool found = (signed char)text.ptr[at] < ' ' || text.ptr[at] == 0x7f;
#pragma GCC unroll 8
		for (size_t i = 0; i < special.len; i++)
			found |= text.ptr[at] == special.ptr[i];
		if (found)
			break;
	}
	return at;
}

/* Copies plain runs, and has `escape` write every other code point. */
__attribute__((always_inline)) static inline void
add_escaped(struct buffer *out, struct span text, struct span special,
	    void (*escape)(struct buffer *out, uint32_t code_point))
{
	while (text.len) {
		size_t plain = plain_length(text, special);
		buffer_add_bytes(out, text.ptr, plain);
		text = span_drop(text, plain);
		if (text.len)
			escape(out, text_next(&text));
	}
}

static void escape_for_frame(struct buffer *out, uint32_t c)
{
	text_add_code_point(out, c == ';' ? ':' : c == '\n' || c == '\r' || !c ? ' ' : c);
}

void text_add_frame(struct buffer *out, struct span text)
{
	add_escaped(out, text, SPAN(";"), escape_for_frame);
}

bool text_is_plain_frame(struct span text)
{
	return plain_length(text, SPAN(";")) == text.len;
}

static void escape_for_xml(struct buffer *out, uint32_t c)
{
	/* White space too, which a parser would otherwise change within attributes. */
	static const char *const entities[] = {
		['\t'] = "&#9;", ['\n'] = "&#10;", ['\r'] = "&#13;", ['"'] = "&quot;",
		['&'] = "&amp;", ['\''] = "&#39;", ['<'] = "&lt;",   ['>'] = "&gt;",
	};
	if (c <= '>' && entities[c])
		buffer_add_string(out, entities[c]);
	else
		text_add_code_point(out,
				    c < ' ' || c == 0xfffe || c == 0xffff ? TEXT_REPLACEMENT : c);
}

void text_add_on_one_line(struct buffer *out, struct span text)
{
	for (size_t i = 0; i < text.len; i++)
		buffer_add_char(out, (unsigned char)text.ptr[i] < ' ' ? ' ' : text.ptr[i]);
}

void text_add_xml(struct buffer *out, struct span text)
{
	add_escaped(out, text, SPAN("<>&\"'"), escape_for_xml);
}

static bool is_control(uint32_t c)
{
	return c < ' ' || (c >= 0x7f && c <= 0x9f);
}

static void escape_for_json(struct buffer *out, uint32_t c)
{
	if (c == '"' || c == '\\')
		buffer_printf(out, "\\%c", (int)c);
	else if (is_control(c) || c == 0x2028 || c == 0x2029)
		buffer_printf(out, "\\u%04x", c);
	else
		text_add_code_point(out, c);
}

void text_add_json(struct buffer *out, struct span text)
{
	buffer_add_char(out, '"');
	add_escaped(out, text, SPAN("\"\\"), escape_for_json);
	buffer_add_char(out, '"');
}

static void escape_for_terminal(struct buffer *out, uint32_t c)
{
	bool changes_direction = (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
	if (is_control(c))
		buffer_printf(out, "\\x%02x", c);
	else if (changes_direction)
		buffer_printf(out, "\\u%04x", c);
	else
		text_add_code_point(out, c);
}

void text_add_terminal(struct buffer *out, struct span text)
{
	add_escaped(out, text, SPAN(""), escape_for_terminal);
}

void text_add_shell_word(struct buffer *out, struct span word)
{
	bool plain = word.len > 0;
	for (size_t i = 0; i < word.len; i++) {
		char c = word.ptr[i];
		plain &= char_is_letter(c) || char_is_digit(c) || (c && strchr("_-+=.,/:@%", c));
	}
	if (plain) {
		buffer_add(out, word);
		return;
	}
	buffer_add_char(out, '\'');
	while (word.len) {
		uint32_t c = text_next(&word);
		if (c == '\'')
			buffer_add_string(out, "'\\''");
		else
			text_add_code_point(out, c);
	}
	buffer_add_char(out, '\'');
}

void text_add_command(struct buffer *out, char *const *argv)
{
	for (size_t i = 0; argv[i]; i++) {
		if (i)
			buffer_add_char(out, ' ');
		text_add_shell_word(out, span_of(argv[i]));
	}
}
