#include "flamegraph/report/report.h"

#include "collapse/analysis/origin.h"
#include "collapse/analysis/processes.h"
#include "collapse/analysis/ranking.h"
#include "collapse/analysis/waits.h"
#include "core/base/diag.h"
#include "flamegraph/report/source_file.h"

#include <stdio.h>
#include <unistd.h>

#define HEAVIEST_COUNT 5
#define LONGEST_QUOTE 200
#define OWN_TITLE "Your functions (self includes the libraries that they call)"

static void rank(struct ranking *ranking, const struct profile *profile, enum ranking_scope scope,
		 enum report_order order)
{
	ranking_init(ranking, profile, scope);
	if (order == ORDER_TOTAL)
		ranking_sort_by_total(ranking);
}

static void put_heading(struct report *report, const char *heading)
{
	page_put_cell(&report->page, INK_FAINT, span_of(heading), REPORT_SHARE_COLUMNS);
	report_put_amount_heading(report, "");
}

static void put_weight(struct report *report, struct weight weight)
{
	report_put_share(&report->page, INK_PLAIN, weight, report->profile->total);
	report_put_amount(report, weight);
}

static void put_table(struct report *report, const char *title, const struct ranking *ranking)
{
	struct page *page = &report->page;
	page_put_paragraph(page, INK_TITLE, span_of(title));
	put_heading(report, "self");
	put_heading(report, "total");
	page_put(page, INK_FAINT, SPAN("  function"));
	page_end_line(page);
	for (size_t i = 0; i < ranking->rows.count && i < report->limit; i++) {
		const struct ranking_row *row = &ranking->rows.items[i];
		put_weight(report, row->self);
		put_weight(report, row->total);
		page_put(page, INK_PLAIN, SPAN("  "));
		report_put_function(report, row->name, row->place);
	}
}

/* Without this, a table of small shares would leave the reader wondering where the rest went. */
static void put_outside(struct report *report, const struct ranking *own)
{
	double share = report_share(own->outside, report->profile->total);
	if (share < 1)
		return;
	char *text = mem_format("%.1f%% is in stacks with none of your functions.", share);
	page_put_paragraph(&report->page, INK_FAINT, span_of(text));
	free(text);
}

static void put_remainder(struct report *report, const struct ranking *ranking)
{
	if (ranking->rows.count <= report->limit)
		return;
	page_printf(&report->page, INK_FAINT, "  and %zu more",
		    ranking->rows.count - report->limit);
	page_end_line(&report->page);
}

static void write_json(struct report *report, const char *key, const struct ranking *ranking)
{
	report_json_open(report, key, '[');
	for (size_t i = 0; i < ranking->rows.count && i < report->limit; i++) {
		report_json_open(report, NULL, '{');
		report_json_row(report, &ranking->rows.items[i]);
		report_json_close(report, '}');
	}
	report_json_close(report, ']');
}

void report_top(struct report *report, enum report_order order)
{
	struct ranking all, own;
	rank(&all, report->profile, RANKING_ALL, order);
	rank(&own, report->profile, RANKING_OWN, order);
	if (report->json) {
		write_json(report, "functions", &all);
		write_json(report, "own_functions", &own);
	} else {
		page_end_line(&report->page);
		put_table(report, "All functions", &all);
		put_remainder(report, &all);
		if (own.rows.count && own.rows.count < all.rows.count) {
			page_end_line(&report->page);
			put_table(report, OWN_TITLE, &own);
			put_remainder(report, &own);
			put_outside(report, &own);
		}
	}
	ranking_release(&all);
	ranking_release(&own);
}

static void quote_hottest_line(struct report *report, const struct ranking_row *row)
{
	if (!row->place.file || !row->place.line)
		return;
	struct source_file file;
	source_file_init(&file, row->place.file, &(struct string_list){0});
	struct span text = span_trim(source_file_line(&file, row->place.line));
	if (text.len && !source_file_is_newer(&file, row->place.module)) {
		struct page *page = &report->page;
		page_printf(page, INK_TITLE, "The hottest line of the first, %s:%u:",
			    span_base_name(span_of(row->place.file)).ptr, row->place.line);
		page_end_line(page);
		page_put(page, INK_PLAIN, SPAN("    "));
		page_put(page, INK_HOT, span_take(text, LONGEST_QUOTE));
		page_end_line(page);
	}
	source_file_release(&file);
}

static void put_processes(struct report *report)
{
	struct process_share shares[HEAVIEST_COUNT];
	size_t count = processes_heaviest(report->profile, shares, COUNT_OF(shares));
	if (count)
		page_put_paragraph(&report->page, INK_TITLE, SPAN("The heaviest processes:"));
	for (size_t i = 0; i < count; i++) {
		page_printf(&report->page, INK_PLAIN, "%6.1f%%  ", shares[i].percent);
		page_put(&report->page, INK_PLAIN, shares[i].name);
		page_end_line(&report->page);
	}
}

static void leave_out_idle_threads(struct report *report, struct profile *profile)
{
	struct waits waits;
	waits_init(&waits, profile);
	waits_drop_idle(&waits, profile);
	size_t count = waits.idle_threads.count;
	if (count) {
		page_printf(&report->page, INK_FAINT, "%zu idle %s left out of this ranking.",
			    count, count == 1 ? "thread is" : "threads are");
		page_end_line(&report->page);
	}
	waits_release(&waits);
}

void report_print_heaviest(struct profile *profile)
{
	if (diag_level() == DIAG_QUIET)
		return;
	origin_infer(profile);
	struct report report = {profile, page_for(STDERR_FILENO), .limit = HEAVIEST_COUNT};
	leave_out_idle_threads(&report, profile);
	put_processes(&report);
	struct ranking ranking;
	rank(&ranking, profile, RANKING_OWN, ORDER_USUAL);
	if (ranking.rows.count) {
		put_table(&report,
			  "Your heaviest functions (self includes the libraries that they call):",
			  &ranking);
		put_outside(&report, &ranking);
		quote_hottest_line(&report, &ranking.rows.items[0]);
	} else {
		ranking_release(&ranking);
		rank(&ranking, profile, RANKING_NAMED, ORDER_USUAL);
		if (ranking.rows.count)
			put_table(&report, "The heaviest functions:", &ranking);
	}
	diag_print(buffer_string(&report.page.text));
	ranking_release(&ranking);
	buffer_release(&report.page.text);
}
