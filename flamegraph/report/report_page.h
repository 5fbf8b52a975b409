/* Lines of text that fit a terminal. Whatever is put on a page is shown as text: control
 * characters are spelled out, and what would pass the right edge is cut. */
#pragma once

#include "core/profile/profile.h"

enum ink {
	INK_PLAIN,
	INK_TITLE,
	INK_FAINT,
	INK_OWN,
	INK_HOT,  /* a heavy line, or growth */
	INK_COLD, /* shrinkage */
};

/* Release with buffer_release(&page.text). */
struct page {
	struct buffer text;
	size_t width; /* in columns; 0 for no limit */
	bool color;
	size_t column;
};

/* An empty page to suit what the descriptor leads to, and COLUMNS, NO_COLOR and TERM. */
struct page page_for(int fd);

/* The columns left in this line; SIZE_MAX if there is no limit. */
size_t page_room(const struct page *page);
/* The columns that a text would take. */
size_t page_measure(struct span text);

/* Cuts the end off a text that does not fit. */
void page_put(struct page *page, enum ink ink, struct span text);
void page_printf(struct page *page, enum ink ink, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* Cuts the middle instead, since a function's own name comes last. */
void page_put_name(struct page *page, enum ink ink, struct span name);
/* Two spaces, then the text flush right in so many columns. */
void page_put_cell(struct page *page, enum ink ink, struct span text, size_t columns);
/* A paragraph, broken into whole lines at spaces. */
void page_put_paragraph(struct page *page, enum ink ink, struct span text);
void page_end_line(struct page *page);
