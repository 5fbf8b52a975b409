#include "demangle/demangle.h"

#include "core/base/byte_vector.h"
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

static inline bool are_symbol_chars(const char *bytes)
{
	byte_vector c = byte_vector_load(bytes);
	return !byte_vector_any(~(byte_vector_within(c | 0x20, 'a', 'z') |
				  byte_vector_within(c, '0', '9') | (c == '_') | (c == '$') |
				  (c == '.')));
}

static size_t symbol_chars_end(struct span text, size_t at)
{
	while (text.len - at >= sizeof(byte_vector) && are_symbol_chars(text.ptr + at))
		at += sizeof(byte_vector);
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

/* Whatever add_name() changes holds one of these: "_Z", "ZN", "_R", "RN", "RIN", "$", or ":h" and
 * a hexadecimal digit. Reads two bytes past the vector. */
static inline bool has_sign_of_mangling(const char *bytes)
{
	byte_vector a = byte_vector_load(bytes), b = byte_vector_load(bytes + 1);
	byte_vector c = byte_vector_load(bytes + 2);
	byte_vector hex = byte_vector_within(c, '0', '9') | byte_vector_within(c | 0x20, 'a', 'f');
	return byte_vector_any((a == '$') | ((a == '_') & ((b == 'Z') | (b == 'R'))) |
			       ((a == 'Z') & (b == 'N')) |
			       ((a == 'R') & ((b == 'N') | ((b == 'I') & (c == 'N')))) |
			       ((a == ':') & (b == 'h') & hex));
}

static bool may_be_mangled(struct span text)
{
	char last[2 * sizeof(byte_vector)] = {0};
	for (; text.len >= sizeof(byte_vector) + 2; text = span_drop(text, sizeof(byte_vector)))
		if (has_sign_of_mangling(text.ptr))
			return true;
	memcpy(last, text.ptr, text.len);
	return has_sign_of_mangling(last) || has_sign_of_mangling(last + 1);
}

void demangle_text(struct buffer *out, struct span text)
{
	if (text.len && !may_be_mangled(text)) {
		buffer_add(out, text);
		return;
	}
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
