/* Tables as profilers export them and spreadsheets save them again: with commas, semicolons,
 * tabs or bars, any rows above the header, and numbers in any locale. A row is one line. */
#pragma once

#include "core/base/memory.h"
#include "core/profile/weight.h"

#define CSV_NO_COLUMN SIZE_MAX

/* All zeros until the header is found. */
struct csv {
	char delimiter;
	ARRAY(struct span) cells; /* of the last row; borrowed until the next */

	/* Private. */
	struct buffer text;
};

void csv_release(struct csv *csv);

/* If some delimiter gives `line` a cell named `title` and others beside it, takes that delimiter
 * and makes the line the current row. */
bool csv_take_header(struct csv *csv, struct span line, const char *title);
/* Makes `line` the current row. Quotes are removed; spaces before and inside them stay. False if
 * a quote is never closed. */
bool csv_split(struct csv *csv, struct span line);
/* A spreadsheet takes a quote that follows spaces for text, and splits the quoted cell at its
 * commas. If that happened in this column, joins the pieces again. */
void csv_mend_quoted(struct csv *csv, size_t column);

/* The first cell that reads `title`, in any case and spacing; or CSV_NO_COLUMN. */
size_t csv_column(const struct csv *csv, const char *title);
/* Without white space at either end. Empty if the row has no such cell. */
struct span csv_cell(const struct csv *csv, size_t column);
size_t csv_filled_cells(const struct csv *csv);

/* In a measure, a lone point or comma is the decimal mark: "0,125" and "1.234,5". In a count, it
 * groups thousands if three digits follow: "1,234", "1.234" and "1 234". */
bool csv_measure(struct span cell, struct weight *value);
bool csv_count(struct span cell, uint64_t *value);
