#include "demangle/demangle.h"

#include "demangle/cpp.h"
#include "demangle/rust.h"

/* LLVM adds ".llvm.HASH" when it moves a local function to another unit. It tells nothing. */
static struct span without_llvm_suffix(struct span text)
{
	size_t at = span_find_last_char(text, '.');
	if (at == SPAN_NONE)
		return text;
	struct span before = span_take(text, at);
	for (size_t i = at + 1; i < text.len; i++)
		if (!char_is_hex(text.ptr[i]))
			return text;
	return span_eat_end(&before, ".llvm") ? before : text;
}

/* What the compiler appended to a Rust symbol, such as ".cold" or ".0". */
static bool add_rust_suffix(struct buffer *out, struct span suffix)
{
	if (!suffix.len)
		return true;
	for (size_t i = 0; i < suffix.len; i++)
		if (suffix.ptr[i] <= ' ' || suffix.ptr[i] > '~')
			return false;
	buffer_add(out, without_llvm_suffix(suffix));
	return suffix.ptr[0] == '.' || suffix.ptr[0] == '$';
}

static bool add_mangled(struct buffer *out, struct span symbol, bool signature)
{
	/* macOS adds an underscore to every symbol, and Windows' dbghelp takes one away. */
	if (span_starts(symbol, "__"))
		symbol = span_drop(symbol, 1);
	struct span rest = symbol;
	bool underscore = span_eat(&rest, "_");
	if (span_eat(&rest, "R"))
		return (underscore || span_starts(rest, "N") || span_starts(rest, "IN")) &&
		       rust_v0_demangle(out, &rest) && add_rust_suffix(out, rest);

	size_t start = out->len;
	if (span_eat(&rest, "ZN") && rust_legacy_demangle(out, &rest) && add_rust_suffix(out, rest))
		return true;
	out->len = start;
	return span_starts(symbol, "_Z") && cpp_demangle(out, symbol, signature);
}

/* `name` has no "@plt" or "@@VERSION". */
static bool add_name(struct buffer *out, struct span name, bool signature)
{
	size_t start = out->len;
	if (add_mangled(out, name, signature) && out->len > start)
		return true;
	out->len = start;
	/* A mangled name that is cut or damaged has escapes too, but must stay as it is. */
	bool mangled = span_starts(name, "_ZN") || span_starts(name, "__ZN");
	if (!mangled && rust_legacy_finish(out, without_llvm_suffix(name)))
		return true;
	out->len = start;
	return false;
}

static bool add_symbol(struct buffer *out, struct span symbol, bool signature)
{
	struct span name = span_take(symbol, span_find_char(symbol, '@'));
	if (!add_name(out, name, signature))
		return false;
	buffer_add(out, span_drop(symbol, name.len));
	return true;
}

bool demangle_symbol(struct buffer *out, struct span symbol)
{
	return add_symbol(out, symbol, true);
}

bool demangle_symbol_briefly(struct buffer *out, struct span symbol)
{
	return add_symbol(out, symbol, false);
}

static inline bool is_symbol_char(char c)
{
	return char_is_letter(c) || char_is_digit(c) || c == '_' || c == '$' || c == '.';
}

typedef unsigned char byte_block __attribute__((vector_size(16)));

/* is_symbol_char() for sixteen bytes at once, in the vectors that every processor has. */
static inline bool are_symbol_chars(const char *bytes)
{
	byte_block c;
	memcpy(&c, bytes, sizeof c);
	byte_block matches = (byte_block)(((c | 0x20) - 'a' < 26) | (c - '0' < 10) | (c == '_') |
					  (c == '$') | (c == '.'));
	uint64_t halves[2];
	memcpy(halves, &matches, sizeof halves);
	return (halves[0] & halves[1]) == UINT64_MAX;
}

static size_t symbol_chars_end(struct span text, size_t at)
{
	while (text.len - at >= sizeof(byte_block) && are_symbol_chars(text.ptr + at))
		at += sizeof(byte_block);
	while (at < text.len && is_symbol_char(text.ptr[at]))
		at++;
	return at;
}

/* A word is a run of symbol characters, or several joined by "::". */
static size_t word_length(struct span text)
{
	size_t len = symbol_chars_end(text, 0);
	while (span_starts(span_drop(text, len), "::"))
		len = symbol_chars_end(text, len + 2);
	return len;
}

static void add_word(struct buffer *out, struct span word)
{
	/* A full stop may end a sentence, and assemblers put a dot or dollar before a symbol. */
	struct span name = word;
	while (span_eat_end(&name, ".")) {
	}
	if (span_starts(name, "._") || span_starts(name, "$_"))
		name = span_drop(name, 1);
	size_t before = (size_t)(name.ptr - word.ptr);
	buffer_add(out, span_take(word, before));
	if (!add_name(out, name, true))
		buffer_add(out, name);
	buffer_add(out, span_drop(word, before + name.len));
}

void demangle_text(struct buffer *out, struct span text)
{
	while (text.len) {
		size_t len = word_length(text);
		if (len) {
			add_word(out, span_take(text, len));
		} else {
			buffer_add_char(out, text.ptr[0]);
			len = 1;
		}
		text = span_drop(text, len);
	}
}

size_t demangle_settled_length(struct span text)
{
	while (text.len && (is_symbol_char(text.ptr[text.len - 1]) || span_ends(text, ":")))
		text.len--;
	return text.len;
}
