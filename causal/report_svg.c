/* A grid of small plots, the best first. All of a point's plots have the same scale. */
#include "causal/report.h"

#include "core/base/text.h"

#include <math.h>

#define COLUMNS 2
#define PAGE_WIDTH 600
#define MARGIN 16
#define CELL_WIDTH 292
#define CELL_HEIGHT 250
#define PLOT_LEFT 40
#define PLOT_TOP 62
#define PLOT_WIDTH 216
#define PLOT_HEIGHT 140
#define LINE_HEIGHT 18
/* What fits, in characters of a wide font. */
#define NAME_LENGTH 33
#define DETAIL_LENGTH 42
#define HEADING_LENGTH 56
#define VERDICT_LENGTH 68
#define NOTE_LENGTH 84

/* The root's background fills the whole window, and the page's only the picture. */
static const char style[] =
	"<style>\n"
	"svg:root{background:#fff;display:block;margin:auto;max-width:100%;height:auto}\n"
	"text{font-family:system-ui,'Segoe UI',Roboto,'DejaVu Sans',sans-serif;font-size:12px;"
	"fill:#1d2129}\n"
	".page{fill:#fff}.heading{font-size:16px;font-weight:600}.name{font-weight:600}\n"
	".verdict{font-size:13px;font-weight:600}.verdict.gains{fill:#b8480a}\n"
	".faint{fill:#646b76;font-size:11px}.note{fill:#8a4b00}\n"
	".grid{stroke:#e3e5e9}.zero{stroke:#888}\n"
	".curve{color:#d9560f}.curve.flat{color:#8a909a}.curve.loses{color:#3f74c9}\n"
	".curve polygon,.curve rect{fill:currentColor;opacity:.18}\n"
	".curve circle{fill:currentColor}\n"
	".curve polyline,.curve path{fill:none;stroke:currentColor;stroke-width:2}\n"
	"@media (prefers-color-scheme:dark){svg:root{background:#16181d}.page{fill:#16181d}\n"
	"text{fill:#e8eaed}.faint{fill:#9aa1ac}.note{fill:#f0c060}.verdict.gains{fill:#ffb066}\n"
	".grid{stroke:#2f333b}.curve{color:#ff9550}.curve.loses{color:#7fb0ff}}\n"
	"</style>\n"
	"<metadata><meta xmlns=\"http://www.w3.org/1999/xhtml\" name=\"viewport\" "
	"content=\"width=600\"/></metadata>\n";

struct scale {
	double low, high, step;
};

static struct scale scale_of(const struct point_result *point)
{
	double low = 0, high = 0.1;
	for (size_t i = 0; i < point->curves.count; i++) {
		const struct curve *curve = &point->curves.items[i];
		for (size_t j = 0; j < curve->estimates.count; j++) {
			low = fmin(low, fmax(curve->estimates.items[j].gain, -1));
			high = fmax(high, fmin(curve->estimates.items[j].gain + 0.03, 1));
		}
	}
	double step = high - low > 1.1	  ? 0.5
		      : high - low > 0.55 ? 0.2
		      : high - low > 0.25 ? 0.1
					  : 0.05;
	return (struct scale){floor(fmax(low - 0.01, -1) / step) * step, ceil(high / step) * step,
			      step};
}

static double x_of(unsigned percent)
{
	return PLOT_LEFT + percent * PLOT_WIDTH / 100.0;
}

static double y_of(struct scale scale, double gain)
{
	double shown = fmax(scale.low, fmin(gain, scale.high));
	return PLOT_TOP + PLOT_HEIGHT * (scale.high - shown) / (scale.high - scale.low);
}

static size_t character_count(struct span text)
{
	size_t count = 0;
	for (; text.len; count++)
		text_next(&text);
	return count;
}

/* Text that is too long loses its start, since paths and names end in what tells them apart. */
static void add_label(struct buffer *out, const char *class, int x, long y, struct span text,
		      size_t room)
{
	buffer_printf(out, "<text class=\"%s\" x=\"%d\" y=\"%ld\">", class, x, y);
	size_t count = character_count(text);
	if (count > room) {
		buffer_add_string(out, "<title>");
		text_add_xml(out, text);
		buffer_add_string(out, "</title>…");
		for (; count >= room; count--)
			text_next(&text);
	}
	text_add_xml(out, text);
	buffer_add_string(out, "</text>\n");
}

static void add_axes(struct buffer *out, struct scale scale)
{
	for (long i = lround(scale.low / scale.step); i <= lround(scale.high / scale.step); i++) {
		double gain = (double)i * scale.step, y = y_of(scale, gain);
		buffer_printf(
			out,
			"<path class=\"%s\" d=\"M%d %.1fh%d\"/><text class=\"faint\" x=\"%d\" "
			"y=\"%.1f\" text-anchor=\"end\">%.0f%%</text>\n",
			i ? "grid" : "zero", PLOT_LEFT, y, PLOT_WIDTH, PLOT_LEFT - 6, y + 4,
			gain * 100);
	}
	for (unsigned percent = 0; percent <= 100; percent += 25)
		buffer_printf(out,
			      "<text class=\"faint\" x=\"%.1f\" y=\"%d\" "
			      "text-anchor=\"middle\">%u%%</text>\n",
			      x_of(percent), PLOT_TOP + PLOT_HEIGHT + 16, percent);
}

/* An unknown margin fills the plot. */
static void add_band_corner(struct buffer *out, struct scale scale, const struct estimate *estimate,
			    double sign)
{
	double margin = isnan(estimate->margin) ? INFINITY : estimate->margin;
	buffer_printf(out, " %.1f,%.1f", x_of(estimate->percent),
		      y_of(scale, estimate->gain + sign * margin));
}

static const char *class_of(const struct curve *curve)
{
	if (curve_gains(curve))
		return "curve";
	return estimate_is_clear(&curve->headline) ? "curve loses" : "curve flat";
}

static void add_curve(struct buffer *out, const struct curve *curve, struct scale scale)
{
	const struct estimate *estimates = curve->estimates.items;
	size_t count = curve->estimates.count;
	buffer_printf(out, "<g class=\"%s\"><polygon points=\"%.1f,%.1f", class_of(curve), x_of(0),
		      y_of(scale, 0));
	for (size_t i = 0; i < count; i++)
		add_band_corner(out, scale, &estimates[i], 1);
	for (size_t i = count; i-- > 0;)
		add_band_corner(out, scale, &estimates[i], -1);
	buffer_printf(out, "\"/>\n<polyline points=\"%.1f,%.1f", x_of(0), y_of(scale, 0));
	for (size_t i = 0; i < count; i++)
		add_band_corner(out, scale,
				&(struct estimate){estimates[i].percent, 0, estimates[i].gain}, 0);
	buffer_add_string(out, "\"/>\n");
	for (size_t i = 0; i < count; i++) {
		buffer_printf(out,
			      "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3.5\"><title>%u%% faster gains ",
			      x_of(estimates[i].percent), y_of(scale, estimates[i].gain),
			      estimates[i].percent);
		wording_add_gain(out, &estimates[i]);
		buffer_printf(out, " (experiments: %zu)</title></circle>\n",
			      estimates[i].experiment_count);
	}
	buffer_add_string(out, "</g>\n");
}

static void add_captions(struct buffer *out, const struct curve *curve)
{
	struct buffer text = {0};
	add_label(out, "name", 0, 14, span_of(curve->name), NAME_LENGTH);
	add_label(out, "faint", 0, 30, span_of(curve->where), DETAIL_LENGTH);
	if (estimate_is_clear(&curve->headline))
		buffer_printf(&text, "%u%% faster gains ", curve->headline.percent);
	else
		buffer_add_string(&text, "Within the noise: ");
	wording_add_gain(&text, &curve->headline);
	if (!isnan(curve->cpu_share))
		buffer_printf(&text, "; %.0f%% of CPU", curve->cpu_share * 100);
	add_label(out, "gain", 0, 47, buffer_span(&text), DETAIL_LENGTH);
	buffer_release(&text);
}

/* Each of these takes and returns the height used so far. */
static long add_paragraph(struct buffer *out, const char *class, struct span text, size_t room,
			  long y)
{
	while (text.len) {
		struct span rest = text;
		for (size_t i = 0; i < room && rest.len; i++)
			text_next(&rest);
		struct span line = span_take(text, text.len - rest.len);
		size_t space = span_find_last_char(line, ' ');
		if (rest.len && space != SPAN_NONE)
			line.len = space + 1;
		y += LINE_HEIGHT;
		add_label(out, class, MARGIN, y, line, room);
		text = span_drop(text, line.len);
	}
	return y;
}

static long add_legend(struct buffer *out, long y)
{
	static const struct {
		const char *class, *mark, *label;
		int x;
	} entries[] = {
		{"curve", "<path d=\"M0-4h18\"/>", "a clear gain", 0},
		{"curve flat", "<path d=\"M0-4h18\"/>", "within the noise", 120},
		{"curve loses", "<path d=\"M0-4h18\"/>", "a clear loss", 264},
		{"curve flat", "<rect y=\"-10\" width=\"18\" height=\"12\"/>", "95% confidence",
		 380},
	};
	y += LINE_HEIGHT;
	for (size_t i = 0; i < COUNT_OF(entries); i++)
		buffer_printf(out,
			      "<g class=\"%s\" transform=\"translate(%d %ld)\">%s"
			      "<text class=\"faint\" x=\"24\">%s</text></g>\n",
			      entries[i].class, MARGIN + entries[i].x, y, entries[i].mark,
			      entries[i].label);
	return y;
}

static long add_point(struct buffer *out, const struct point_result *point, long y)
{
	struct buffer text = {0};
	wording_add_point(&text, point);
	y = add_paragraph(out, "heading", buffer_span(&text), HEADING_LENGTH, y + MARGIN);
	text.len = 0;
	wording_add_verdict(&text, point);
	y = add_paragraph(out, curve_gains(&point->curves.items[0]) ? "verdict gains" : "verdict",
			  buffer_span(&text), VERDICT_LENGTH, y + 4);
	buffer_release(&text);
	y = add_legend(out, y + 2) + LINE_HEIGHT;
	struct scale scale = scale_of(point);
	size_t count = point->curves.count;
	for (size_t i = 0; i < count; i++) {
		buffer_printf(out, "<g transform=\"translate(%zu %ld)\">\n",
			      MARGIN + i % COLUMNS * CELL_WIDTH, y);
		add_captions(out, &point->curves.items[i]);
		add_axes(out, scale);
		add_curve(out, &point->curves.items[i], scale);
		buffer_add_string(out, "</g>\n");
		if (i % COLUMNS == COLUMNS - 1 || i == count - 1)
			y += CELL_HEIGHT;
	}
	return y;
}

static long add_basis(struct buffer *out, const struct analysis *analysis, long y)
{
	struct buffer text = {0};
	buffer_add_string(&text, "Across: how much faster the code is made. Up: the share of time "
				 "that this saves. ");
	wording_add_basis(&text, analysis);
	if (analysis->command)
		buffer_printf(&text, " of %s", analysis->command);
	y = add_paragraph(out, "faint", buffer_span(&text), NOTE_LENGTH, y);
	buffer_release(&text);
	return y;
}

void causal_report_svg(struct buffer *out, const struct analysis *analysis)
{
	struct buffer body = {0};
	long height = 0;
	for (size_t i = 0; i < analysis->notes.count; i++)
		height = add_paragraph(&body, "note", span_of(analysis->notes.items[i]),
				       NOTE_LENGTH, height + 4);
	for (size_t i = 0; i < analysis->points.count; i++)
		height = add_point(&body, &analysis->points.items[i], height);
	height = add_basis(&body, analysis, height) + MARGIN;
	buffer_printf(out,
		      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%ld\" "
		      "viewBox=\"0 0 %d %ld\">\n<title>Causal profile</title>\n%s"
		      "<rect class=\"page\" width=\"100%%\" height=\"100%%\"/>\n",
		      PAGE_WIDTH, height, PAGE_WIDTH, height, style);
	buffer_add(out, buffer_span(&body));
	buffer_add_string(out, "</svg>\n");
	buffer_release(&body);
}
