#include "core/io/lines.h"

#include "core/base/bounds.h"

#include <inttypes.h>

#define READ_BYTES (64u << 10)

static bool read_more(struct lines *lines)
{
	struct buffer *text = &lines->text;
	if (lines->start) {
		text->len -= lines->start;
		memmove(text->data, text->data + lines->start, text->len);
		lines->start = 0;
	}
	if (text->len > MAX_LINE_BYTES)
		return error_set(&lines->error,
				 "%s:%" PRIu64 ": the line is longer than the limit of %u MiB",
				 input_name(lines->input), lines->number + 1, MAX_LINE_BYTES >> 20);
	size_t got;
	if (!input_read(lines->input, buffer_reserve(text, READ_BYTES), READ_BYTES, &got,
			&lines->error))
		return false;
	text->len += got;
	lines->ended = got == 0;
	return true;
}

bool lines_next(struct lines *lines, struct span *line)
{
	for (size_t searched = 0; !lines->failed; lines->failed = !read_more(lines)) {
		struct span rest = span_drop(buffer_span(&lines->text), lines->start);
		size_t end = span_find_char(span_drop(rest, searched), '\n');
		if (end == SPAN_NONE && !lines->ended) {
			searched = rest.len;
			continue;
		}
		if (!rest.len)
			return false;
		*line = end == SPAN_NONE ? rest : span_take(rest, searched + end);
		lines->start += line->len + (end != SPAN_NONE);
		lines->number++;
		/* Text that was converted twice has two. */
		while (span_eat_end(line, "\r"))
			;
		return true;
	}
	return false;
}

bool lines_finish(struct lines *lines, struct error *err)
{
	buffer_release(&lines->text);
	if (lines->failed)
		*err = lines->error;
	return !lines->failed;
}
