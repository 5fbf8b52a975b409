#include "collapse/analysis/frame_parts.h"

static bool is_word(char c)
{
	return char_is_letter(c) || char_is_digit(c) || c == '_' || (c & 0x80);
}

static size_t word_length(struct span text)
{
	size_t len = 0;
	while (len < text.len && is_word(text.ptr[len]))
		len++;
	return len;
}

struct span frame_without_annotation(struct span name)
{
	if (name.len > 4 && name.ptr[name.len - 1] == ']' &&
	    memcmp(name.ptr + name.len - 4, "_[", 2) == 0 && strchr("kjiw", name.ptr[name.len - 2]))
		name.len -= 4;
	return name;
}

/* Adds the "a" of "a::b", or of C++'s "a<T>::b". */
static void add_scope(struct frame_parts *parts, struct span path, bool templates)
{
	size_t len = word_length(path);
	struct span rest = span_drop(path, len);
	bool scoped = span_starts(rest, "::") ||
		      (templates && span_starts(rest, "<") && span_contains(rest, ">::"));
	if (len && scoped && parts->scope_count < FRAME_MAX_SCOPES)
		parts->scopes[parts->scope_count++] = span_take(path, len);
}

/* Rust's "<Type as Trait>::f" may be written in the crate of either. Type can be such a path. */
static void add_qualified_scopes(struct frame_parts *parts, struct span path)
{
	size_t open = 0;
	while (span_eat(&path, "<"))
		open++;
	while (span_eat(&path, "&") || span_eat(&path, "mut ") || span_eat(&path, "dyn ") ||
	       span_eat(&path, "*const ") || span_eat(&path, "*") || span_eat(&path, "[") ||
	       span_eat(&path, "("))
		;
	add_scope(parts, path, false);

	size_t arguments = 0;
	for (size_t at = 0; open && at < path.len; at++) {
		char c = path.ptr[at];
		if (c > '>' || c == ':')
			continue;
		if (c == '<')
			arguments++;
		else if (c == '>' && !(at && path.ptr[at - 1] == '-'))
			(void)(arguments ? arguments-- : open--);
		else if (c == ' ' && !arguments && span_starts(span_drop(path, at), " as ")) {
			add_scope(parts, span_drop(path, at + 4), false);
			if (open == 1)
				return;
		}
	}
}

/* C++ function templates and the methods in Java's perf maps start with their return type. */
static struct span without_return_type(struct span name)
{
	size_t depth = 0, start = 0;
	for (size_t at = 0; at < name.len; at++) {
		char c = name.ptr[at];
		if (c > '>' || c == ':')
			continue;
		if (!depth && span_ends(span_take(name, at), "operator"))
			break;
		if (c == '<' || c == '(')
			depth++;
		else if ((c == '>' || c == ')') && depth)
			depth--;
		else if (c == ' ' && !depth)
			start = at + 1;
	}
	return span_drop(name, start);
}

static bool may_have_return_type(struct span name)
{
	if (span_ends(name, ">"))
		return !span_contains(name, "::<");
	/* Exactly two words, the second a dotted name: not "fib app.js:3" or "f (app.py)". */
	size_t space = span_find_char(name, ' ');
	if (space == SPAN_NONE || span_find_char(name, ':') != SPAN_NONE)
		return false;
	struct span rest = span_drop(name, space + 1);
	size_t len = word_length(rest);
	return len && span_starts(span_drop(rest, len), ".");
}

static bool is_address(struct span name)
{
	uint64_t address;
	return span_starts(name, "0x") && span_hex_to_u64(name, &address);
}

void frame_parts_init(struct frame_parts *parts, struct span name)
{
	struct span function = frame_without_annotation(name);
	*parts = (struct frame_parts){.kernel = span_ends(name, "_[k]")};
	if (span_starts(function, "[") && span_ends(function, "]")) {
		parts->module = (struct span){function.ptr + 1, function.len - 2};
		parts->module = span_take(parts->module, span_find(parts->module, "+0x"));
		return;
	}
	size_t tick = span_find_char(span_take(function, 64), '`');
	if (tick != SPAN_NONE) {
		parts->module = span_take(function, tick);
		function = span_drop(function, tick + 1);
	}
	if (is_address(function))
		return;
	/* Python's "py::Class.method:/path/file.py". */
	if (span_starts(function, "py::") &&
	    span_find_char(span_drop(function, 4), ':') != SPAN_NONE) {
		parts->file = span_drop(function, 4);
		span_cut(&parts->file, ':');
	} else if (span_starts(function, "<")) {
		add_qualified_scopes(parts, function);
	} else {
		if (may_have_return_type(function))
			function = without_return_type(function);
		add_scope(parts, function, true);
	}
	parts->function = function;
}

bool frame_is_whole_module(struct span name)
{
	name = frame_without_annotation(name);
	return span_starts(name, "[") && span_ends(name, "]") && !span_contains(name, "+0x");
}
