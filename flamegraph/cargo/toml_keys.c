#include "flamegraph/cargo/toml_keys.h"

#include "core/base/memory.h"
#include "core/base/text.h"

static bool at_any(struct span text, const char *characters)
{
	return text.len && text.ptr[0] && strchr(characters, text.ptr[0]);
}

static struct span cut_until(struct span *text, const char *stops)
{
	struct span start = *text;
	while (text->len && !at_any(*text, stops))
		*text = span_drop(*text, 1);
	return span_take(start, start.len - text->len);
}

/* Over white space, comments and commas. */
static void skip_filler(struct span *text)
{
	for (*text = span_trim_start(*text); at_any(*text, "#,"); *text = span_trim_start(*text))
		if (!span_eat(text, ","))
			span_cut(text, '\n');
}

static struct span cut_string(struct span *text)
{
	bool basic = text->ptr[0] == '"';
	const char *three = basic ? "\"\"\"" : "'''", *one = three + 2;
	const char *quote = span_starts(*text, three) ? three : one;
	span_eat(text, quote);
	struct span start = *text;
	while (text->len && !span_starts(*text, quote))
		*text = span_drop(*text, basic && text->ptr[0] == '\\' ? 2 : 1);
	struct span content = span_take(start, start.len - text->len);
	span_eat(text, quote);
	/* A long string may end in quotes of its own. */
	while (quote == three && span_eat(text, one))
		content.len++;
	return content;
}

/* Appends each part of a dotted key, after a dot. */
static void read_key(struct span *text, struct buffer *key)
{
	do {
		*text = span_trim_start(*text);
		buffer_add_char(key, '.');
		buffer_add(key,
			   at_any(*text, "\"'") ? cut_string(text) : cut_until(text, ".=] \t\r\n"));
		*text = span_trim_start(*text);
	} while (span_eat(text, "."));
}

static void visit_array(struct span *text, struct span key,
			void (*visit)(void *context, struct span key, struct span value),
			void *context)
{
	size_t depth = 0;
	do {
		cut_until(text, "[]#\"'");
		if (span_eat(text, "["))
			depth++;
		else if (span_eat(text, "]"))
			depth--;
		else if (at_any(*text, "#"))
			span_cut(text, '\n');
		else if (text->len)
			visit(context, key, cut_string(text));
	} while (depth && text->len);
}

void toml_keys_visit(struct span text,
		     void (*visit)(void *context, struct span key, struct span value),
		     void *context)
{
	struct buffer key = {0};
	size_t table = 0;	       /* the length of the current table's key */
	ARRAY(size_t) enclosing = {0}; /* and of those around an inline table */
	for (skip_filler(&text); text.len; skip_filler(&text)) {
		if (span_eat(&text, "}")) {
			table = enclosing.count ? enclosing.items[--enclosing.count] : table;
			continue;
		}
		if (span_eat(&text, "[[") || span_eat(&text, "[")) {
			key.len = enclosing.count = 0;
			read_key(&text, &key);
			table = key.len;
			span_cut(&text, '\n');
			continue;
		}
		key.len = table;
		read_key(&text, &key);
		if (!span_eat(&text, "=")) {
			span_cut(&text, '\n');
			continue;
		}
		text = span_trim_start(text);
		if (span_eat(&text, "{")) {
			ARRAY_PUSH(&enclosing, table);
			table = key.len;
		} else if (at_any(text, "[")) {
			buffer_add_string(&key, "[]");
			visit_array(&text, span_drop(buffer_span(&key), 1), visit, context);
		} else {
			struct span value = at_any(text, "\"'")
						    ? cut_string(&text)
						    : span_trim(cut_until(&text, ",}#\n"));
			visit(context, span_drop(buffer_span(&key), 1), value);
		}
	}
	free(enclosing.items);
	buffer_release(&key);
}

/* A value follows its opening quote, if it has one. */
void toml_keys_unescape(struct buffer *out, struct span value)
{
	static const char letters[] = "btnfre", meanings[] = "\b\t\n\f\r\033";
	bool basic = value.ptr[-1] == '"';
	if (!span_eat(&value, "\n"))
		span_eat(&value, "\r\n");
	while (value.len) {
		bool escaped = basic && value.len > 1 && span_eat(&value, "\\");
		char c = value.ptr[0];
		size_t digits = c == 'u' ? 4 : c == 'U' ? 8 : c == 'x' ? 2 : 0;
		uint64_t code;
		value = span_drop(value, 1);
		if (escaped && char_is_space(c)) {
			value = span_trim_start(value);
		} else if (escaped && span_hex_to_u64(span_take(value, digits), &code)) {
			text_add_code_point(out, (uint32_t)code);
			value = span_drop(value, digits);
		} else {
			const char *letter = escaped && c ? strchr(letters, c) : NULL;
			buffer_add_char(out, letter ? meanings[letter - letters] : c);
		}
	}
}
