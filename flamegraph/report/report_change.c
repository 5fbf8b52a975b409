#include "flamegraph/report/report_change.h"

#include "core/base/text.h"

#include <math.h>

#define CHANGE_COLUMNS 13 /* "-99.5% ±0.3%" */
#define OWN_TITLE "Your functions (self includes the libraries that they call)"

/* The user's own list is worth showing only if it differs from the other. */
struct lists {
	struct findings all, own;
	bool has_own;
};

static int compare_by_self(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;
	int order = weight_compare(b->row->self, a->row->self);
	return order ? order : (a->row > b->row) - (a->row < b->row);
}

static int compare_by_total(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;
	int order = weight_compare(b->row->total, a->row->total);
	return order ? order : compare_by_self(left, right);
}

static void lists_init(struct lists *lists, const struct profile *profile)
{
	findings_init(&lists->all, profile, RANKING_ALL);
	findings_init(&lists->own, profile, RANKING_OWN);
	lists->has_own = lists->own.list.count && lists->own.list.count < lists->all.list.count;
}

static void lists_release(struct lists *lists)
{
	findings_release(&lists->all);
	findings_release(&lists->own);
}

/* In such an order every function is listed, whether or not it stands out. */
static bool reorder(struct findings *findings, enum report_order order)
{
	if (order != ORDER_SELF && order != ORDER_TOTAL)
		return false;
	mem_sort(findings->list.items, findings->list.count, sizeof *findings->list.items,
		 order == ORDER_SELF ? compare_by_self : compare_by_total);
	return true;
}

/* Empty unless nothing stands out. */
static void add_nothing_found(struct buffer *out, const struct lists *lists,
			      const struct profile *profile)
{
	if (lists->all.standing_count || lists->own.standing_count)
		return;
	buffer_add_string(out, FINDINGS_NOTHING);
	size_t len = out->len;
	buffer_add_string(out, "; ");
	findings_add_sensitivity(out, lists->has_own ? &lists->own : &lists->all, profile);
	if (out->len == len + strlen("; "))
		out->len = len;
	buffer_add_char(out, '.');
}

static void add_verdict(struct buffer *out, const struct gate *gate)
{
	if (!gate->failures.count) {
		buffer_printf(out, "Passed: nothing has grown by more than %g%% beyond the noise.",
			      100 * gate->limit);
		return;
	}
	buffer_printf(out, "Failed: more than %g%% of growth beyond the noise in ",
		      100 * gate->limit);
	for (size_t i = 0; i < gate->failures.count; i++) {
		const struct gate_failure *failure = &gate->failures.items[i];
		buffer_printf(out, "%s%s (",
			      !i			     ? ""
			      : i + 1 < gate->failures.count ? ", "
							     : " and ",
			      failure->function ? failure->function : "the total");
		change_add_whole(out, failure->change);
		buffer_add_char(out, ')');
	}
	buffer_add_char(out, '.');
}

static void put_change(struct page *page, struct change change)
{
	struct buffer text = {0};
	change_add_whole(&text, change);
	enum ink ink = change.relative > 0 ? INK_HOT : INK_COLD;
	page_put_cell(page, change.stands_out ? ink : INK_FAINT, buffer_span(&text),
		      CHANGE_COLUMNS);
	buffer_release(&text);
}

static void put_table(struct report *report, const char *title, struct findings *findings,
		      enum report_order order)
{
	struct page *page = &report->page;
	size_t count = reorder(findings, order) ? findings->list.count : findings->standing_count;
	if (!count)
		return;
	page_end_line(page);
	page_put_paragraph(page, INK_TITLE, span_of(title));
	report_put_amount_heading(report, "before");
	report_put_amount_heading(report, "after");
	page_put_cell(page, INK_FAINT, SPAN("self"), CHANGE_COLUMNS);
	page_put_cell(page, INK_FAINT, SPAN("total"), CHANGE_COLUMNS);
	page_put(page, INK_FAINT, SPAN("  function"));
	page_end_line(page);
	for (size_t i = 0; i < count && i < report->limit; i++) {
		const struct finding *finding = &findings->list.items[i];
		report_put_amount(report, finding->row->self_before);
		report_put_amount(report, finding->row->self);
		put_change(page, finding->self);
		put_change(page, finding->total);
		page_put(page, INK_PLAIN, SPAN("  "));
		report_put_function(report, finding->row->name, finding->row->place);
	}
	if (count > report->limit)
		page_printf(page, INK_FAINT, "  and %zu more", count - report->limit);
	else if (count < findings->list.count)
		page_printf(page, INK_FAINT, "  and %zu within the noise",
			    findings->list.count - count);
	if (page->column)
		page_end_line(page);
}

/* Empties the text. */
static void put_sentence(struct page *page, enum ink ink, struct buffer *text)
{
	if (text->len) {
		page_end_line(page);
		page_put_paragraph(page, ink, buffer_span(text));
	}
	text->len = 0;
}

static void put_text(struct report *report, struct lists *lists, enum report_order order,
		     const struct gate *gate)
{
	struct buffer text = {0};
	add_nothing_found(&text, lists, report->profile);
	put_sentence(&report->page, INK_TITLE, &text);
	put_table(report, "All functions", &lists->all, order);
	if (lists->has_own)
		put_table(report, OWN_TITLE, &lists->own, order);
	if (gate)
		add_verdict(&text, gate);
	put_sentence(&report->page, gate && gate->failures.count ? INK_HOT : INK_PLAIN, &text);
	buffer_release(&text);
}

/* Null for what is unknown or infinite. */
static void write_real(struct report *report, const char *key, double value)
{
	report_json_key(report, key);
	if (isfinite(value))
		buffer_printf(&report->page.text, "%.6g", value);
	else
		buffer_add_string(&report->page.text, "null");
}

static void write_flag(struct report *report, const char *key, bool value)
{
	report_json_key(report, key);
	buffer_add_string(&report->page.text, value ? "true" : "false");
}

static void write_change(struct report *report, const char *key, struct change change)
{
	report_json_open(report, key, '{');
	write_real(report, "percent", 100 * change.relative);
	write_real(report, "margin_percent", 100 * change.margin);
	write_flag(report, "stands_out", change.stands_out);
	report_json_close(report, '}');
}

static void write_list(struct report *report, const char *key, struct findings *findings,
		       enum report_order order)
{
	reorder(findings, order);
	report_json_open(report, key, '[');
	for (size_t i = 0; i < findings->list.count && i < report->limit; i++) {
		const struct finding *finding = &findings->list.items[i];
		report_json_open(report, NULL, '{');
		report_json_row(report, finding->row);
		report_json_weight(report, "self_before", finding->row->self_before);
		report_json_weight(report, "total_before", finding->row->total_before);
		write_change(report, "self_change", finding->self);
		write_change(report, "total_change", finding->total);
		report_json_close(report, '}');
	}
	report_json_close(report, ']');
}

static void write_comparison(struct report *report)
{
	const struct comparison *comparison = &report->profile->comparison;
	struct change total = changes_of_total(report->profile);
	report_json_open(report, "comparison", '{');
	report_json_count(report, "runs_before", comparison->sides[SIDE_BEFORE].run_count);
	report_json_count(report, "runs", comparison->sides[SIDE_AFTER].run_count);
	report_json_string(report, "margins_from",
			   noise_has_runs(comparison)	? "runs"
			   : noise_is_known(comparison) ? "samples"
							: NULL);
	report_json_string(report, "event_before", comparison->sides[SIDE_BEFORE].event);
	write_flag(report, "measures_differ", comparison->measures_differ);
	write_flag(report, "normalized", comparison->normalized);
	write_real(report, "machine_factor", comparison->drift);
	report_json_weight(report, "measured_before", weight_from_double(total.before));
	write_change(report, "total_change", total);
	report_json_close(report, '}');
}

static void write_gate(struct report *report, const struct gate *gate)
{
	report_json_open(report, "gate", '{');
	write_real(report, "limit_percent", 100 * gate->limit);
	write_flag(report, "passed", !gate->failures.count);
	report_json_open(report, "failures", '[');
	for (size_t i = 0; i < gate->failures.count; i++) {
		report_json_open(report, NULL, '{');
		report_json_string(report, "name", gate->failures.items[i].function);
		write_change(report, "change", gate->failures.items[i].change);
		report_json_close(report, '}');
	}
	report_json_close(report, ']');
	report_json_close(report, '}');
}

void report_changes(struct report *report, enum report_order order, const struct gate *gate)
{
	struct lists lists;
	lists_init(&lists, report->profile);
	if (report->json) {
		write_comparison(report);
		if (gate)
			write_gate(report, gate);
		write_list(report, "functions", &lists.all, order);
		write_list(report, "own_functions", &lists.own, order);
	} else {
		put_text(report, &lists, order, gate);
	}
	lists_release(&lists);
}

/* Names may hold anything, and must not become markup, links or mentions. Empties the text. */
static void move_as_markdown(struct buffer *out, struct buffer *text)
{
	struct buffer visible = {0};
	text_add_terminal(&visible, buffer_span(text));
	for (size_t i = 0; i < visible.len; i++) {
		char c = visible.data[i];
		if (c == '\n')
			c = ' ';
		if (strchr("\\`*_[]<>|~&$!#", c))
			buffer_add_char(out, '\\');
		buffer_add_char(out, c);
		if (c == '@' || c == '#' || (c == '/' && i && visible.data[i - 1] == ':'))
			buffer_add_string(out, "&#8203;");
	}
	buffer_release(&visible);
	text->len = 0;
}

static void add_markdown_paragraph(struct buffer *out, const char *lead, struct buffer *text)
{
	if (!text->len)
		return;
	buffer_printf(out, "%s%s", out->len ? "\n" : "", lead);
	move_as_markdown(out, text);
	buffer_add_char(out, '\n');
}

static void add_markdown_table(struct report *report, const char *title,
			       const struct findings *findings, struct buffer *text)
{
	struct buffer *out = &report->page.text;
	if (!findings->standing_count)
		return;
	buffer_printf(out, "\n| %s | Before | After | Change |\n|---|--:|--:|--:|\n", title);
	for (size_t i = 0; i < findings->standing_count && i < report->limit; i++) {
		const struct finding *finding = &findings->list.items[i];
		buffer_add_string(out, "| ");
		buffer_add(text, finding->row->name);
		move_as_markdown(out, text);
		buffer_add_string(out, " | ");
		report_add_amount(out, report->profile, finding->row->self_before);
		buffer_add_string(out, " | ");
		report_add_amount(out, report->profile, finding->row->self);
		buffer_add_string(out, " | ");
		change_add_whole(out, finding->self);
		buffer_add_string(out, " |\n");
	}
	if (findings->standing_count > report->limit)
		buffer_printf(out, "| and %zu more | | | |\n",
			      findings->standing_count - report->limit);
}

void report_changes_in_markdown(struct report *report, const struct gate *gate)
{
	const struct profile *profile = report->profile;
	struct buffer text = {0}, *out = &report->page.text;
	struct lists lists;
	lists_init(&lists, profile);
	findings_add_totals(&text, profile, NULL, 1);
	add_markdown_paragraph(out, "### ", &text);
	if (gate)
		add_verdict(&text, gate);
	add_markdown_paragraph(out, "", &text);
	add_nothing_found(&text, &lists, profile);
	add_markdown_paragraph(out, "", &text);
	if (lists.has_own)
		add_markdown_table(report, "Your function, with the libraries that it calls",
				   &lists.own, &text);
	add_markdown_table(report, "Function, without what it calls", &lists.all, &text);
	findings_add_method(&text, profile);
	add_markdown_paragraph(out, "", &text);
	for (size_t i = 0; i < profile->notes.count; i++) {
		buffer_add_string(&text, profile->notes.items[i]);
		add_markdown_paragraph(out, "> ", &text);
	}
	lists_release(&lists);
	buffer_release(&text);
}
