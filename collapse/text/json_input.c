#include "collapse/text/json_input.h"

#include "core/base/text.h"

enum {
	MAX_PREAMBLE_LINES = 10
};

/* Whether `text` starts with the escape of a surrogate: 0xd800 for a high one, 0xdc00 for a low. */
static bool starts_surrogate(struct span text, uint64_t kind)
{
	uint64_t unit;
	return span_eat(&text, "\\u") && span_hex_to_u64(span_take(text, 4), &unit) &&
	       (unit & 0xfc00) == kind;
}

/* JavaScript allows half a surrogate pair, and editors break UTF-8. Both become question marks. */
static void repair_text(struct buffer *json)
{
	const size_t escape_bytes = strlen("\\ud800");
	for (struct span rest = buffer_span(json); rest.len;) {
		char *at = json->data + (json->len - rest.len);
		if (*at == '\\') {
			bool high = starts_surrogate(rest, 0xd800);
			bool pair = high && starts_surrogate(span_drop(rest, escape_bytes), 0xdc00);
			if (!pair && (high || starts_surrogate(rest, 0xdc00)))
				memset(at, '?', escape_bytes);
			rest = span_drop(rest, pair ? 2 * escape_bytes : 2);
		} else if (!(*at & 0x80)) {
			rest = span_drop(rest, 1);
		} else if (span_eat(&rest, "\ufffd")) {
			continue;
		} else if (text_next(&rest) == TEXT_REPLACEMENT) {
			memset(at, '?', (size_t)(json->data + (json->len - rest.len) - at));
		}
	}
}

/* Where the first line that opens an object, or an array of objects, starts; or SPAN_NONE. */
static size_t find_start(struct span text)
{
	struct span rest = text;
	for (int i = 0; i < MAX_PREAMBLE_LINES && (rest = span_trim_start(rest)).len; i++) {
		struct span opening = rest;
		if (span_eat(&opening, "["))
			opening = span_trim_start(opening);
		if (span_eat(&opening, "{") && span_starts(span_trim_start(opening), "\""))
			return text.len - rest.len;
		span_cut(&rest, '\n');
	}
	return SPAN_NONE;
}

bool json_input_is_all(struct span head)
{
	return find_start(span_trim_start(head)) == 0;
}

bool json_input_has_key(struct span head, const char *key)
{
	head = span_drop(head, find_start(head));
	for (size_t at; (at = span_find(head, key)) != SPAN_NONE;) {
		bool opened = at && head.ptr[at - 1] == '"';
		head = span_drop(head, at + strlen(key));
		if (opened && span_eat(&head, "\"") && span_starts(span_trim_start(head), ":"))
			return true;
	}
	return false;
}

/* Reports the text before or after the document, and gives the number of its last line. */
static uint64_t skip_lines(struct reader *reader, struct span text, uint64_t number)
{
	while (text.len) {
		bool ends = span_find_char(text, '\n') != SPAN_NONE;
		struct span line = span_trim(span_cut(&text, '\n'));
		if (line.len)
			reader_skip(reader, number, line);
		number += ends;
	}
	return number;
}

bool json_input_read(struct reader *reader, struct json_document *document, struct json *root,
		     struct error *err)
{
	if (!input_read_all(reader->input, &document->text, err))
		return false;
	repair_text(&document->text);
	size_t start = find_start(buffer_span(&document->text));
	document->offset = start == SPAN_NONE ? 0 : start;
	document->line =
		skip_lines(reader, span_take(buffer_span(&document->text), document->offset), 1);
	if (!json_parse(document, root, err))
		return reader_fail(reader, err, document->line, "%s", err->message);
	struct span after = span_drop(buffer_span(&document->text), document->offset);
	if (find_start(after) != SPAN_NONE)
		return reader_fail(reader, err, document->line,
				   "a second profile follows; give each as a file of its own");
	skip_lines(reader, after, document->line);
	return true;
}
