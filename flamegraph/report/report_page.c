#include "flamegraph/report/report_page.h"

#include "core/base/text.h"

#include <locale.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#define USUAL_WIDTH 80
#define ELLIPSIS "…"

struct page page_for(int fd)
{
	bool terminal = isatty(fd);
	struct page page = {
		.color = terminal && !span_of(getenv("NO_COLOR")).len &&
			 !span_is(span_of(getenv("TERM")), "dumb"),
	};
	uint64_t columns;
	struct winsize size;
	if (span_to_u64(span_of(getenv("COLUMNS")), &columns) && columns)
		page.width = columns;
	else if (terminal)
		page.width =
			!ioctl(fd, TIOCGWINSZ, &size) && size.ws_col ? size.ws_col : USUAL_WIDTH;
	return page;
}

size_t page_room(const struct page *page)
{
	if (!page->width)
		return SIZE_MAX;
	return page->width > page->column ? page->width - page->column : 0;
}

static locale_t unicode;

static void load_unicode(void)
{
	unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

/* Removes the first character of text that is safe to show, and gives its width. */
static size_t next_width(struct span *text)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	uint32_t code_point = text_next(text);
	if (code_point < 0x300)
		return 1;
	pthread_once(&once, load_unicode);
	locale_t usual = uselocale(unicode);
	int width = wcwidth((wchar_t)code_point);
	uselocale(usual);
	return width < 0 ? 1 : (size_t)width;
}

static size_t width_of(struct span safe)
{
	size_t width = 0;
	while (safe.len)
		width += next_width(&safe);
	return width;
}

/* The longest start that fits. */
static struct span start_of(struct span safe, size_t columns)
{
	struct span rest = safe;
	for (size_t used = 0; rest.len;) {
		struct span after = rest;
		used += next_width(&after);
		if (used > columns)
			break;
		rest = after;
	}
	return span_take(safe, safe.len - rest.len);
}

static struct span end_of(struct span safe, size_t columns)
{
	for (size_t width = width_of(safe); width > columns;)
		width -= next_width(&safe);
	return safe;
}

size_t page_measure(struct span text)
{
	struct buffer safe = {0};
	text_add_terminal(&safe, text);
	size_t width = width_of(buffer_span(&safe));
	buffer_release(&safe);
	return width;
}

static void add(struct page *page, struct span safe)
{
	buffer_add(&page->text, safe);
	page->column += width_of(safe);
}

static void put(struct page *page, enum ink ink, struct span text, bool keep_end)
{
	static const char *const codes[] = {
		[INK_TITLE] = "1", [INK_FAINT] = "2", [INK_OWN] = "1;33",
		[INK_HOT] = "31",  [INK_COLD] = "34",
	};
	size_t room = page_room(page);
	if (!room || !text.len)
		return;
	struct buffer escaped = {0};
	text_add_terminal(&escaped, text);
	struct span safe = buffer_span(&escaped);
	bool inked = page->color && ink != INK_PLAIN;
	if (inked)
		buffer_printf(&page->text, "\033[%sm", codes[ink]);
	if (safe.len <= room || width_of(safe) <= room) {
		add(page, safe);
	} else {
		size_t end = keep_end ? (room - 1) * 2 / 3 : 0;
		add(page, start_of(safe, room - 1 - end));
		add(page, SPAN(ELLIPSIS));
		add(page, end_of(safe, end));
	}
	if (inked)
		buffer_add_string(&page->text, "\033[0m");
	buffer_release(&escaped);
}

void page_put(struct page *page, enum ink ink, struct span text)
{
	put(page, ink, text, false);
}

void page_put_name(struct page *page, enum ink ink, struct span name)
{
	put(page, ink, name, true);
}

void page_printf(struct page *page, enum ink ink, const char *format, ...)
{
	struct buffer text = {0};
	va_list arguments;
	va_start(arguments, format);
	buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	page_put(page, ink, buffer_span(&text));
	buffer_release(&text);
}

void page_put_cell(struct page *page, enum ink ink, struct span text, size_t columns)
{
	size_t width = page_measure(text);
	page_printf(page, INK_PLAIN, "  %*s", (int)(columns > width ? columns - width : 0), "");
	page_put(page, ink, text);
}

void page_put_paragraph(struct page *page, enum ink ink, struct span text)
{
	for (struct span word; (word = span_cut_word(&text)).len;) {
		if (page->column && page_measure(word) >= page_room(page))
			page_end_line(page);
		if (page->column)
			add(page, SPAN(" "));
		page_put_name(page, ink, word);
	}
	page_end_line(page);
}

void page_end_line(struct page *page)
{
	while (page->text.len && page->text.data[page->text.len - 1] == ' ')
		page->text.len--;
	buffer_add_char(&page->text, '\n');
	page->column = 0;
}
