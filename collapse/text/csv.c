#include "collapse/text/csv.h"

#include "core/base/text.h"

#include <ctype.h>

enum {
	MAX_COLUMNS = 4096, /* the last one takes the rest of a longer row */
	MAX_NUMBER_BYTES = 64,
};

void csv_release(struct csv *csv)
{
	free(csv->cells.items);
	buffer_release(&csv->text);
}

bool csv_split(struct csv *csv, struct span line)
{
	char *out = buffer_reserve(&csv->text, line.len), *cell = out;
	bool quoted = false, blank = true;
	csv->cells.count = 0;
	bool has_quotes = span_find_char(line, '"') != SPAN_NONE;
	for (size_t at = 0; at < line.len; at++) {
		/* Detection tries the long lines of other formats. */
		if (!has_quotes) {
			struct span rest = span_drop(line, at);
			size_t len = span_take(rest, span_find_char(rest, csv->delimiter)).len;
			out = mempcpy(out, rest.ptr, len);
			if ((at += len) == line.len)
				break;
		}
		char c = line.ptr[at];
		if (c == '"' && quoted && at + 1 < line.len && line.ptr[at + 1] == '"') {
			*out++ = line.ptr[at++];
		} else if (c == '"' && (quoted || blank)) {
			quoted = !quoted;
			blank = false;
		} else if (c == csv->delimiter && !quoted && csv->cells.count < MAX_COLUMNS) {
			ARRAY_PUSH(&csv->cells, (struct span){cell, (size_t)(out - cell)});
			*out++ = ',';
			cell = out;
			blank = true;
		} else {
			*out++ = c;
			blank = blank && c == ' ';
		}
	}
	ARRAY_PUSH(&csv->cells, (struct span){cell, (size_t)(out - cell)});
	return !quoted;
}

static struct span skip_spacing(struct span text)
{
	while (span_eat(&text, " ") || span_eat(&text, "_"))
		;
	return text;
}

/* A unit may follow the title, as in "Self CPU [unit, %]". */
static bool has_title(struct span cell, struct span title)
{
	for (; (title = skip_spacing(title)).len; title = span_drop(title, 1)) {
		cell = skip_spacing(cell);
		if (!cell.len ||
		    tolower((unsigned char)cell.ptr[0]) != tolower((unsigned char)title.ptr[0]))
			return false;
		cell = span_drop(cell, 1);
	}
	cell = skip_spacing(cell);
	return !cell.len || span_starts(cell, "[");
}

size_t csv_column(const struct csv *csv, const char *title)
{
	for (size_t i = 0; i < csv->cells.count; i++)
		if (has_title(csv_cell(csv, i), span_of(title)))
			return i;
	return CSV_NO_COLUMN;
}

bool csv_take_header(struct csv *csv, struct span line, const char *title)
{
	for (const char *delimiter = ",;\t|"; *delimiter; delimiter++) {
		csv->delimiter = *delimiter;
		if (span_find_char(line, *delimiter) != SPAN_NONE && csv_split(csv, line) &&
		    csv_filled_cells(csv) > 1 && csv_column(csv, title) != CSV_NO_COLUMN)
			return true;
	}
	csv->delimiter = 0;
	return false;
}

struct span csv_cell(const struct csv *csv, size_t column)
{
	return column < csv->cells.count ? span_trim(csv->cells.items[column]) : SPAN("");
}

void csv_mend_quoted(struct csv *csv, size_t column)
{
	if (!span_starts(csv_cell(csv, column), "\""))
		return;
	struct span *cells = csv->cells.items;
	size_t last = column;
	while (last < csv->cells.count && !span_ends(csv_cell(csv, last), "\""))
		last++;
	if (last == csv->cells.count || (last == column && csv_cell(csv, last).len < 2))
		return;
	/* The cells lie in `text` with a comma between them. The spaces move over the first quote.
	 */
	char *start = csv->text.data + (cells[column].ptr - csv->text.data);
	start[span_find_char(cells[column], '"')] = ' ';
	const char *end = cells[last].ptr + span_find_last_char(cells[last], '"');
	cells[column] = (struct span){start + 1, (size_t)(end - start - 1)};
	memmove(cells + column + 1, cells + last + 1,
		(csv->cells.count - last - 1) * sizeof *cells);
	csv->cells.count -= last - column;
}

size_t csv_filled_cells(const struct csv *csv)
{
	size_t filled = 0;
	for (size_t i = 0; i < csv->cells.count; i++)
		filled += csv_cell(csv, i).len > 0;
	return filled;
}

static size_t leading_digits(struct span text)
{
	size_t count = 0;
	while (count < text.len && char_is_digit(text.ptr[count]))
		count++;
	return count;
}

/* Where the decimal mark is, or SPAN_NONE. */
static size_t find_decimal_mark(struct span cell, bool whole)
{
	size_t point = span_find_last_char(cell, '.'), comma = span_find_last_char(cell, ',');
	if (point != SPAN_NONE && comma != SPAN_NONE)
		return point > comma ? point : comma;
	size_t mark = point != SPAN_NONE ? point : comma;
	if (mark == SPAN_NONE || span_find_char(cell, cell.ptr[mark]) != mark)
		return SPAN_NONE;
	struct span after = span_drop(cell, mark + 1);
	return whole && after.len == 3 && span_is_digits(after) ? SPAN_NONE : mark;
}

/* Windows code pages give a no-break space that is not UTF-8. */
static bool is_group_mark(uint32_t c)
{
	return c == ',' || c == '.' || c == ' ' || c == '\'' || c == 0x2019 || c == 0x202f ||
	       c == TEXT_REPLACEMENT;
}

static bool parse_number(struct span cell, bool whole, struct weight *value)
{
	char plain[MAX_NUMBER_BYTES];
	size_t len = 0;
	span_eat(&cell, "+");
	if (cell.len > sizeof plain)
		return false;
	size_t mark = find_decimal_mark(cell, whole);
	for (struct span rest = cell; rest.len;) {
		bool at_mark = cell.len - rest.len == mark;
		uint32_t c = text_next(&rest);
		if (at_mark) {
			plain[len++] = '.';
		} else if (is_group_mark(c)) {
			/* India groups in twos, except for the last three digits. */
			size_t digits = leading_digits(rest);
			bool last = digits == rest.len || cell.len - rest.len + digits == mark;
			if (!len || (digits != 3 && (digits != 2 || last)))
				return false;
		} else if (c < 0x80) {
			plain[len++] = (char)c;
		} else {
			return false;
		}
	}
	return weight_parse((struct span){plain, len}, value) == WEIGHT_VALID;
}

bool csv_measure(struct span cell, struct weight *value)
{
	return parse_number(cell, false, value);
}

bool csv_count(struct span cell, uint64_t *value)
{
	struct weight weight;
	if (!parse_number(cell, true, &weight) || weight.fraction)
		return false;
	*value = weight.whole;
	return true;
}
