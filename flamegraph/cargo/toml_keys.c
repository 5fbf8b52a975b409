#include "flamegraph/cargo/toml_keys.h"

#include "core/base/buffer.h"
#include "core/base/memory.h"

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

static void skip_array(struct span *text)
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
			cut_string(text);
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
			skip_array(&text);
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
