#include "demangle/function_name.h"

#include "core/base/memory.h"
#include "demangle/demangle.h"

struct span function_name_drop_offset(struct span symbol)
{
	size_t digits = symbol.len;
	while (digits && char_is_hex(symbol.ptr[digits - 1]))
		digits--;
	struct span name = span_take(symbol, digits), number = span_drop(symbol, digits);
	if (number.len && span_eat_end(&name, "+0x"))
		return name;
	return span_is_digits(number) && span_eat_end(&name, "+") ? name : symbol;
}

static bool is_identifier_char(char c)
{
	return char_is_letter(c) || char_is_digit(c) || c == '_' || c == '$' || (c & 0x80);
}

static inline bool may_start_operator(struct span name, size_t at)
{
	return name.ptr[at] == 'o' && at + 1 < name.len && name.ptr[at + 1] == 'p';
}

/* The length of the C++ operator name at `at`, such as "operator<<", or 0. */
static size_t operator_length(struct span name, size_t at)
{
	/* Each comes before its own prefixes. */
	static const char *const signs[] = {
		"()", "[]", "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "<", ">",
	};
	struct span rest = span_drop(name, at);
	if (name.ptr[at] != 'o' || (at && is_identifier_char(name.ptr[at - 1])) ||
	    !span_eat(&rest, "operator"))
		return 0;
	for (size_t i = 0; i < COUNT_OF(signs); i++)
		if (span_eat(&rest, signs[i]))
			return name.len - at - rest.len;
	size_t len = 0;
	while (len < rest.len && rest.ptr[len] && strchr("+-*/%^&|~!=,", rest.ptr[len]))
		len++;
	return len ? strlen("operator") + len : 0;
}

/* Where the round, square or curly bracket at `at` has been closed; the end if it never is. */
static size_t brackets_end(struct span name, size_t at)
{
	for (size_t depth = 0; at < name.len;) {
		char c = name.ptr[at++];
		if (c == '(' || c == '[' || c == '{')
			depth++;
		else if ((c == ')' || c == ']' || c == '}') && --depth == 0)
			break;
	}
	return at;
}

/* Steps over one character, or over a whole thing in which `<` and `>` are not brackets. */
static size_t token_end(struct span name, size_t at)
{
	char c = name.ptr[at];
	if (c == '(' || c == '[' || c == '{')
		return brackets_end(name, at);
	if (c == '-' && span_starts(span_drop(name, at), "->"))
		return at + 2;
	size_t len = may_start_operator(name, at) ? operator_length(name, at) : 0;
	return at + (len ? len : 1);
}

/* Whether the character is always a token by itself, and no bracket. */
static inline bool is_plain(char c)
{
	static const bool special[256] = {['<'] = true, ['>'] = true, ['('] = true, ['['] = true,
					  ['{'] = true, ['-'] = true, ['o'] = true};
	return !special[(unsigned char)c];
}

/* The same as token_end(), but over a whole list in angle brackets too. */
static size_t part_end(struct span name, size_t at)
{
	size_t depth = 0;
	do {
		while (depth && at + 1 < name.len && is_plain(name.ptr[at]))
			at++;
		if (name.ptr[at] == '<')
			depth++;
		else if (name.ptr[at] == '>' && depth)
			depth--;
		at = token_end(name, at);
	} while (depth && at < name.len);
	return at;
}

struct span function_name_cut_inlined(struct span *rest)
{
	struct span name = *rest;
	*rest = span_drop(name, name.len);
	if (!span_contains(name, "->"))
		return name;
	for (size_t at = 0; at < name.len; at = part_end(name, at)) {
		struct span after = span_drop(name, at);
		if (at && name.ptr[at - 1] != ' ' && span_eat(&after, "->") && after.len &&
		    after.ptr[0] != ' ') {
			*rest = after;
			return span_take(name, at);
		}
	}
	return name;
}

/* Whether the parentheses from `at` to `end` are arguments, given that a name precedes them. */
static bool is_argument_list(struct span name, size_t at, size_t end)
{
	struct span after = span_drop(name, end);
	return !span_starts(span_drop(name, at), "(anonymous namespace)") &&
	       !span_ends(span_trim_end(span_take(name, at)), "decltype") &&
	       !span_starts(after, " -> ") && !span_starts(after, "/");
}

static struct span drop_qualifiers(struct span rest)
{
	while (span_eat(&rest, " const") || span_eat(&rest, " volatile") ||
	       span_eat(&rest, " restrict") || span_eat(&rest, " &&") || span_eat(&rest, " &")) {
	}
	return rest;
}

/* Where the first argument list starts and ends. False if there is none. */
static bool find_arguments(struct span name, size_t *start, size_t *end)
{
	bool after_name = false;
	for (size_t at = 0; at < name.len; at = *end) {
		char c = name.ptr[at];
		*end = part_end(name, at);
		if (c == '(' && after_name && is_argument_list(name, at, *end)) {
			*start = at;
			return true;
		}
		/* A conversion operator may end in a pointer or a reference. */
		if (c != ' ' && c != '*' && c != '&')
			after_name = is_identifier_char(c) || c == '<' || c == '[' || c == '{';
	}
	return false;
}

void function_name_add_without_arguments(struct buffer *out, struct span name)
{
	size_t start, end;
	while (span_find_char(name, '(') != SPAN_NONE && find_arguments(name, &start, &end)) {
		buffer_add(out, span_trim_end(span_take(name, start)));
		name = drop_qualifiers(span_drop(name, end));
		/* A lambda or a local class goes on after the arguments of its function. */
		if (!span_starts(name, "::") && !span_starts(name, "@"))
			return;
	}
	buffer_add(out, name);
}

/* What a C++ demangler makes of the suffix of a Rust symbol hides the hash before it. */
static struct span without_clone_note(struct span symbol)
{
	symbol = span_take(symbol, span_find(symbol, " [clone ."));
	return span_take(symbol, span_find(symbol, " (."));
}

void function_name_add_frame(struct buffer *out, struct span symbol, bool demangle)
{
	struct buffer readable = {0};
	if (demangle && demangle_symbol_briefly(&readable, without_clone_note(symbol)))
		symbol = buffer_span(&readable);
	function_name_add_without_arguments(out, symbol);
	buffer_release(&readable);
}

void function_name_add_instance(struct buffer *out, struct span symbol, bool demangle)
{
	struct buffer brief = {0}, whole = {0};
	symbol = without_clone_note(symbol);
	if (demangle && demangle_symbol_briefly(&brief, symbol)) {
		/* The whole form of a template starts with its return type. */
		size_t start = demangle_symbol(&whole, symbol)
				       ? span_find(buffer_span(&whole), buffer_string(&brief))
				       : SPAN_NONE;
		symbol = start == SPAN_NONE ? buffer_span(&brief)
					    : span_drop(buffer_span(&whole), start);
	}
	buffer_add(out, without_clone_note(symbol));
	buffer_release(&brief);
	buffer_release(&whole);
}

/* Whether the `<` at `at` opens arguments, not Rust's `<T as Trait>` or Java's `<init>`. */
static bool opens_generics(struct span name, size_t at)
{
	struct span before = span_take(name, at), inside = span_drop(name, at + 1);
	if (span_ends(before, "::"))
		return !span_starts(inside, "impl ") && !span_starts(inside, "init>") &&
		       !span_starts(inside, "clinit>") && !span_starts(inside, "lambda");
	return at && (is_identifier_char(name.ptr[at - 1]) || span_ends(before, "]") ||
		      span_ends(before, "}"));
}

void function_name_add_without_generics(struct buffer *out, struct span name)
{
	size_t start = out->len;
	for (size_t at = 0; at < name.len;) {
		size_t len = operator_length(name, at);
		if (len) {
			buffer_add(out, span_take(span_drop(name, at), len));
			at += len;
			/* In "operator< <int>", a space keeps the two apart. */
			if (span_starts(span_drop(name, at), " <"))
				at++;
			if (span_starts(span_drop(name, at), "<"))
				at = part_end(name, at);
		} else if (name.ptr[at] == '<' && opens_generics(name, at)) {
			if (span_ends(span_drop(buffer_span(out), start), "::"))
				out->len -= 2;
			at = part_end(name, at);
		} else {
			len = 1;
			while (at + len < name.len && name.ptr[at + len] != '<' &&
			       !may_start_operator(name, at + len))
				len++;
			buffer_add_bytes(out, name.ptr + at, len);
			at += len;
		}
	}
}
