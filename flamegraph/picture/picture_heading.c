/* The part of the picture above the frames. */
#include "flamegraph/picture/label.h"
#include "flamegraph/picture/palette.h"
#include "flamegraph/picture/picture.h"

#include <math.h>

/* The viewer's fonts cannot be measured here, so this is the width of a letter in a wide one. */
#define LETTER_WIDTH 0.6
#define SMALL 12.0
#define LINE_HEIGHT 18
#define MOST_LINES 8 /* of one paragraph */
#define SWATCH 10
#define LEADER_WIDTH 190
#define LEADER_GAP 20
#define TICK_SPACING 90

struct pen {
	const struct picture *picture;
	struct painter *painter;
	double left, right, y;
	struct buffer text;
};

static double width_of(struct span text, double size)
{
	return (double)label_columns(text) * size * LETTER_WIDTH;
}

static size_t columns_in(double room, double size)
{
	return room > 0 ? (size_t)(room / (size * LETTER_WIDTH)) : 0;
}

static void write_text(struct pen *pen, struct paint_text style, struct span text, double room)
{
	pen->text.len = 0;
	if (style.face == FACE_CODE)
		label_add(&pen->text, text, columns_in(room, style.size));
	else
		label_add_clipped(&pen->text, text, columns_in(room, style.size));
	if (pen->text.len)
		pen->painter->text(pen->painter, &style, buffer_string(&pen->text));
}

static void fill(struct pen *pen, double x, double y, double width, double height, color value)
{
	double radius = fmin(2, fmin(width, height) / 2);
	pen->painter->rect(pen->painter,
			   &(struct paint_rect){x, y, width, height, radius, value, COLOR_NONE});
}

/* Removes and returns the words that fit, or one word that does not. */
static struct span cut_line(struct span *rest, size_t columns)
{
	struct span line = span_take(*rest, span_find_char(span_take(*rest, columns + 1), '\n'));
	if (line.len > columns) {
		size_t space = span_find_last_char(span_take(line, columns + 1), ' ');
		line = span_take(line, space != SPAN_NONE ? space : span_find_char(line, ' '));
	}
	*rest = span_drop(*rest, line.len + 1);
	return line;
}

static void write_paragraph(struct pen *pen, const char *text, color ink)
{
	double room = pen->right - pen->left;
	struct span rest = span_of(text);
	for (unsigned line = 1; rest.len && line <= MOST_LINES; line++) {
		pen->y += LINE_HEIGHT;
		write_text(pen, (struct paint_text){pen->left, pen->y, SMALL, FACE_PLAIN, ink},
			   line == MOST_LINES ? rest : cut_line(&rest, columns_in(room, SMALL)),
			   room);
	}
}

static double legend_entry_width(const struct legend_entry *entry)
{
	double letters = 0;
	for (const char *at = entry->label; *at; at++)
		letters += strchr(" ilrt", *at) ? 0.35 : 0.62;
	return SWATCH + 20 + letters * SMALL;
}

/* At the end of the current line if `taken` leaves room, else on lines of its own. */
static void paint_legend(struct pen *pen, double taken)
{
	const struct coloring *coloring = &pen->picture->coloring;
	double x = pen->right + SMALL;
	for (size_t i = 0; i < coloring->legend_count; i++)
		x -= legend_entry_width(&coloring->legend[i]);
	if (x < pen->left + taken + SMALL)
		x = INFINITY;
	for (size_t i = 0; i < coloring->legend_count; i++) {
		const struct legend_entry *entry = &coloring->legend[i];
		double width = legend_entry_width(entry);
		if (x + width > pen->right + SMALL + 1) {
			x = pen->left;
			pen->y += LINE_HEIGHT;
		}
		fill(pen, round(x), pen->y - SWATCH + 1, SWATCH, SWATCH, entry->color);
		write_text(pen,
			   (struct paint_text){round(x) + SWATCH + 5, pen->y, SMALL, FACE_PLAIN,
					       pen->picture->theme.faint_ink},
			   span_of(entry->label), pen->right - pen->left);
		x += width;
	}
}

static void paint_leader(struct pen *pen, const struct leader *leader, double x, double width)
{
	const struct theme *theme = &pen->picture->theme;
	struct span figure = span_of(leader->figure);
	double figure_width = width_of(figure, 14) + 14;
	write_text(pen, (struct paint_text){x, pen->y, SMALL, FACE_CODE, theme->ink},
		   span_of(leader->name), width - figure_width);
	write_text(pen, (struct paint_text){x + width, pen->y, 14, FACE_BOLD, theme->ink, true},
		   figure, width);
	fill(pen, x, pen->y + 7, width, 5, theme->line);
	fill(pen, x, pen->y + 7, fmax(2, width * leader->bar), 5, leader->color);
	double waiting_width = width * leader->waiting_bar;
	if (waiting_width > 0)
		fill(pen, x + width * leader->bar - waiting_width, pen->y + 7, waiting_width, 5,
		     palette_origin_color(ORIGIN_BLOCKED));
	write_text(pen, (struct paint_text){x, pen->y + 25, 10, FACE_PLAIN, theme->faint_ink},
		   span_of(leader->split), width + LEADER_GAP);
}

static void paint_leaders(struct pen *pen)
{
	const struct heading *heading = &pen->picture->heading;
	const struct theme *theme = &pen->picture->theme;
	if (!heading->leader_count && heading->calm) {
		pen->y += 12;
		write_paragraph(pen, heading->calm, theme->ink);
		write_paragraph(pen, heading->calm_detail, theme->faint_ink);
	}
	if (!heading->leader_count)
		return;
	double room = pen->right - pen->left;
	pen->y += 30;
	struct buffer caption = {0};
	buffer_printf(&caption, "%s, %s", heading->caption, heading->caption_detail);
	if (heading->waits.idle)
		buffer_add_string(&caption, "; idle threads are left out");
	bool fits = width_of(buffer_span(&caption), SMALL) <= room;
	write_text(pen, (struct paint_text){pen->left, pen->y, SMALL, FACE_PLAIN, theme->faint_ink},
		   fits ? buffer_span(&caption) : span_of(heading->caption), room);
	buffer_release(&caption);

	size_t across = (size_t)fmin(HEADING_MAX_LEADERS, fmax(1, room / LEADER_WIDTH));
	double step = (room + LEADER_GAP) / (double)across;
	double split_height = heading->leaders[0].split[0] ? 14 : 0;
	for (size_t i = 0; i < heading->leader_count; i++) {
		if (i % across == 0)
			pen->y += i ? 34 + split_height : 22;
		paint_leader(pen, &heading->leaders[i],
			     round(pen->left + step * (double)(i % across)),
			     round(step - LEADER_GAP));
	}
	pen->y += 12 + split_height;
}

/* The next of 1, 2, 5, 10, 20... */
static double round_step(double least)
{
	double power = pow(10, floor(log10(least)));
	return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

static void paint_time_axis(struct pen *pen)
{
	const struct layout *layout = &pen->picture->layout;
	const struct theme *theme = &pen->picture->theme;
	double scale = layout->width / layout->duration_ns;
	double step_ns = round_step(fmax(1, TICK_SPACING / scale));
	double lines_height = pen->picture->row_height * layout->rows + 20;
	struct buffer time = {0};
	pen->y += 28;
	for (unsigned tick = 0; tick * step_ns <= layout->duration_ns; tick++) {
		double x = round(pen->left + tick * step_ns * scale);
		fill(pen, x, pen->y - 10, 1, lines_height, theme->line);
		time.len = 0;
		weight_describe(&time, tick * step_ns, UNIT_NANOSECONDS, NULL);
		struct span text = tick ? buffer_span(&time) : SPAN("0");
		struct paint_text style = {x + 5, pen->y, 11, FACE_PLAIN, theme->faint_ink};
		if (x + 5 + width_of(text, style.size) < pen->picture->width)
			write_text(pen, style, text, TICK_SPACING);
	}
	pen->y -= 6;
	buffer_release(&time);
}

/* Sets the vanished stacks apart, since their root may be far down. */
static void paint_divider(struct pen *pen)
{
	const struct layout *layout = &pen->picture->layout;
	if (layout->divider_x <= 0)
		return;
	double x = round(pen->left + layout->divider_x);
	pen->y += 28;
	fill(pen, x, pen->y - 10, 1, pen->picture->row_height * layout->rows + 20,
	     pen->picture->theme.faint_ink);
	bool fits_right = pen->right - x > 70;
	char *label = mem_format("%s%s", picture_aside_label(pen->picture), fits_right ? "" : " →");
	write_text(pen,
		   (struct paint_text){fits_right ? x + 6 : x - 5, pen->y, 11, FACE_PLAIN,
				       pen->picture->theme.faint_ink, !fits_right},
		   span_of(label), 100);
	free(label);
	pen->y -= 6;
}

static void paint_cut_remark(struct pen *pen)
{
	const struct layout *layout = &pen->picture->layout;
	if (!layout->rows_cut)
		return;
	char *remark =
		mem_format("Thin towers fade out, %u rows short of the tallest. To draw them "
			   "whole, give --minwidth 1.",
			   layout->rows_cut);
	write_paragraph(pen, remark, pen->picture->theme.faint_ink);
	free(remark);
}

double picture_paint_heading(const struct picture *picture, struct painter *painter)
{
	const struct heading *heading = &picture->heading;
	const struct theme *theme = &picture->theme;
	const struct profile *profile = picture->tree.profile;
	struct pen pen = {picture, painter, PICTURE_MARGIN, picture->width - PICTURE_MARGIN, 30};
	double room = pen.right - pen.left;

	write_text(&pen, (struct paint_text){pen.left, pen.y, 17, FACE_BOLD, theme->ink},
		   span_of(heading->title), 0.88 * room);
	pen.y += 3;
	write_paragraph(&pen, picture->options->subtitle, theme->ink);
	write_paragraph(&pen, heading->facts, theme->faint_ink);
	paint_legend(&pen, width_of(span_of(heading->facts), SMALL));
	for (size_t i = 0; i < profile->notes.count; i++)
		write_paragraph(&pen, profile->notes.items[i], theme->warning_ink);
	paint_cut_remark(&pen);
	paint_leaders(&pen);
	if (picture->layout.duration_ns > 0)
		paint_time_axis(&pen);
	paint_divider(&pen);
	buffer_release(&pen.text);
	return pen.y + PICTURE_MARGIN;
}
