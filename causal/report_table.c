#include "causal/report.h"

#include "core/base/text.h"

#include <math.h>

#define GAIN_COLUMNS 12

/* Aligned at the sign, which takes two bytes. */
static void add_gain_cell(struct buffer *out, const struct estimate *estimate)
{
	if (!estimate) {
		buffer_printf(out, "%5s%*s", "-", GAIN_COLUMNS - 5, "");
		return;
	}
	struct buffer text = {0};
	wording_add_gain(&text, estimate);
	struct span margin = buffer_span(&text);
	struct span gain = span_cut(&margin, ' ');
	buffer_printf(out, "%5.*s %-*.*s", SPAN_ARG(gain), GAIN_COLUMNS - 5, SPAN_ARG(margin));
	buffer_release(&text);
}

static void add_row(struct buffer *out, const struct curve *curve, size_t rank)
{
	const struct estimate *last = &curve->estimates.items[curve->estimates.count - 1];
	buffer_printf(out, "%3zu  ", rank);
	add_gain_cell(out, &curve->headline);
	add_gain_cell(out, last->percent == 100 ? last : NULL);
	if (isnan(curve->cpu_share))
		buffer_add_string(out, "    -  ");
	else
		buffer_printf(out, "%4.0f%%  ", curve->cpu_share * 100);
	text_add_terminal(out, span_of(curve->name));
	if (curve->where) {
		buffer_add_string(out, "  (");
		text_add_terminal(out, span_of(curve->where));
		buffer_add_char(out, ')');
	}
	if (curve->headline.percent != HEADLINE_PERCENT)
		buffer_printf(out, "  [first gain is for %u%% faster]", curve->headline.percent);
	if (curve->phase < 1)
		buffer_printf(out, "  [active in %.0f%% of the run]", curve->phase * 100);
	buffer_add_char(out, '\n');
}

static void add_words(struct buffer *out, const struct point_result *point,
		      void (*word)(struct buffer *, const struct point_result *))
{
	struct buffer text = {0};
	word(&text, point);
	text_add_terminal(out, buffer_span(&text));
	buffer_release(&text);
}

static void add_point(struct buffer *out, const struct point_result *point)
{
	add_words(out, point, wording_add_point);
	buffer_printf(out,
		      "\n\n     gain if     gain if\n  #  %u%% faster  100%% faster   CPU  code\n",
		      HEADLINE_PERCENT);
	for (size_t i = 0; i < point->curves.count; i++)
		add_row(out, &point->curves.items[i], i + 1);
	buffer_add_char(out, '\n');
	add_words(out, point, wording_add_verdict);
	buffer_add_string(out, "\n\n");
}

void causal_report_table(struct buffer *out, const struct analysis *analysis)
{
	if (!analysis->points.count)
		return;
	for (size_t i = 0; i < analysis->points.count; i++)
		add_point(out, &analysis->points.items[i]);
	wording_add_basis(out, analysis);
	buffer_add_string(out, ". A gain is the share of time saved; ± is 95% confidence.\n");
}
