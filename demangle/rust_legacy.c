/* Rust's legacy mangling: a C++ nested name whose last segment is a hash, with `$..$` escapes
 * for the characters that linkers refuse. */
#include "demangle/rust.h"

#include "core/base/memory.h"
#include "core/base/text.h"

#define HASH_LEN 17

static bool is_hash(struct span segment)
{
	if (segment.len != HASH_LEN || segment.ptr[0] != 'h')
		return false;
	for (size_t i = 1; i < HASH_LEN; i++)
		if (!char_is_hex(segment.ptr[i]))
			return false;
	return true;
}

/* The character that the text between two dollar signs stands for, or 0. */
static uint32_t escaped_character(struct span code)
{
	static const struct {
		char code[3], character;
	} named[] = {{"LT", '<'}, {"GT", '>'}, {"RF", '&'}, {"BP", '*'},
		     {"LP", '('}, {"RP", ')'}, {"SP", '@'}};

	if (span_is(code, "C"))
		return ',';
	for (size_t i = 0; code.len == 2 && i < COUNT_OF(named); i++)
		if (memcmp(code.ptr, named[i].code, 2) == 0)
			return (uint32_t)named[i].character;
	uint64_t value;
	if (!span_eat(&code, "u") || !span_hex_to_u64(code, &value))
		return 0;
	bool control = value < 0x20 || (value >= 0x7f && value < 0xa0);
	bool surrogate = value >= 0xd800 && value < 0xe000;
	return control || surrogate || value > 0x10ffff ? 0 : (uint32_t)value;
}

/* `segment` starts with a dollar sign. */
static bool add_escape(struct buffer *out, struct span *segment)
{
	struct span rest = span_drop(*segment, 1);
	size_t len = span_find_char(rest, '$');
	uint32_t character = len == SPAN_NONE ? 0 : escaped_character(span_take(rest, len));
	if (!character)
		return false;
	text_add_code_point(out, character);
	*segment = span_drop(rest, len + 1);
	return true;
}

static void add_segment(struct buffer *out, struct span segment)
{
	/* An identifier may not start with a dollar sign, so rustc puts an underscore first. */
	if (span_starts(segment, "_$"))
		segment = span_drop(segment, 1);
	while (segment.len) {
		size_t plain = 0;
		while (plain < segment.len && segment.ptr[plain] != '$' &&
		       segment.ptr[plain] != '.')
			plain++;
		buffer_add(out, span_take(segment, plain));
		segment = span_drop(segment, plain);
		if (span_eat(&segment, ".."))
			buffer_add(out, SPAN("::"));
		else if (span_eat(&segment, "."))
			buffer_add_char(out, '.');
		else if (segment.len && !add_escape(out, &segment))
			break;
	}
	buffer_add(out, segment);
}

/* Java and Scala names are full of dollar signs too, so only these count as a sign of Rust. */
static bool has_escapes(struct span name)
{
	return span_find_char(name, '$') != SPAN_NONE &&
	       (span_contains(name, "$LT$") || span_contains(name, "$u7b$"));
}

static bool cut_segment(struct span *rest, struct span *segment)
{
	size_t len = 0, digits = 0;
	for (; digits < rest->len && char_is_digit(rest->ptr[digits]); digits++) {
		len = len * 10 + (size_t)(rest->ptr[digits] - '0');
		if (len > rest->len)
			return false;
	}
	if (!digits || len > rest->len - digits)
		return false;
	*segment = (struct span){rest->ptr + digits, len};
	*rest = span_drop(*rest, digits + len);
	return true;
}

bool rust_legacy_demangle(struct buffer *out, struct span *rest)
{
	struct span whole = *rest, segment;
	for (bool first = true; cut_segment(rest, &segment); first = false) {
		bool last = span_eat(rest, "E");
		if (last && !first && is_hash(segment))
			return true;
		if (!first)
			buffer_add(out, SPAN("::"));
		add_segment(out, segment);
		if (last)
			return has_escapes(whole);
	}
	return false;
}

static bool is_still_escaped(struct span name)
{
	for (size_t i = 0; i < name.len; i++) {
		char c = name.ptr[i];
		if (!char_is_letter(c) && !char_is_digit(c) && c != '_' && c != '$' && c != '.' &&
		    c != ':')
			return false;
	}
	return true;
}

bool rust_legacy_finish(struct buffer *out, struct span name)
{
	size_t tail = HASH_LEN + 2;
	bool hashed = name.len > tail && span_starts(span_drop(name, name.len - tail), "::") &&
		      is_hash(span_drop(name, name.len - HASH_LEN));
	if (hashed)
		name.len -= tail;
	else if (!has_escapes(name))
		return false;
	if (!is_still_escaped(name)) {
		buffer_add(out, name);
		return hashed;
	}
	for (size_t end; (end = span_find(name, "::")) != SPAN_NONE;) {
		add_segment(out, span_take(name, end));
		buffer_add(out, SPAN("::"));
		name = span_drop(name, end + 2);
	}
	add_segment(out, name);
	return true;
}
