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

/* JavaScript allows half a surrogate pair, and editors break UTF-8. jansson refuses both, so they
 * become question marks. */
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

size_t json_input_start(struct span text)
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

/* Reports the text before or after the document, and gives the number of the line that it ends in.
 */
static uint64_t skip_lines(struct reader *reader, struct span text, uint64_t number, bool report)
{
	while (text.len) {
		bool ends = span_find_char(text, '\n') != SPAN_NONE;
		struct span line = span_trim(span_cut(&text, '\n'));
		if (report && line.len)
			reader_skip(reader, number, line);
		number += ends;
	}
	return number;
}

static json_t *parse_text(struct reader *reader, struct span text, struct error *err)
{
	size_t start = json_input_start(text);
	start = start == SPAN_NONE ? 0 : start;
	uint64_t line = skip_lines(reader, span_take(text, start), 1, true);
	text = span_drop(text, start);
	json_error_t cause;
	json_t *document = json_loadb(
		text.ptr, text.len,
		JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL | JSON_DISABLE_EOF_CHECK, &cause);
	if (document) {
		struct span after = span_drop(text, (size_t)cause.position);
		if (span_trim(after).len)
			line = skip_lines(reader, span_take(text, (size_t)cause.position), line,
					  false);
		if (json_input_start(after) == SPAN_NONE) {
			skip_lines(reader, after, line, true);
			return document;
		}
		json_decref(document);
		reader_set_error(reader, err, line,
				 "a second profile follows; give each as a file of its own");
		return NULL;
	}
	line += cause.line > 0 ? (uint64_t)cause.line - 1 : 0;
	if (json_error_code(&cause) == json_error_stack_overflow)
		reader_set_error(reader, err, line, "the JSON nests deeper than the limit of %d",
				 JSON_PARSER_MAX_DEPTH);
	else if (json_error_code(&cause) == json_error_premature_end_of_input)
		reader_set_error(reader, err, line,
				 "the JSON ends too soon; was the file cut short?");
	else
		reader_set_error(reader, err, line, "invalid JSON: %s", cause.text);
	return NULL;
}

json_t *json_input_read(struct reader *reader, struct error *err)
{
	struct buffer text = {0};
	json_t *document = NULL;
	if (input_read_all(reader->input, &text, err)) {
		repair_text(&text);
		document = parse_text(reader, buffer_span(&text), err);
	}
	buffer_release(&text);
	return document;
}
