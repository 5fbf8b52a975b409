#include "flamegraph/report/report_source.h"

#include "collapse/analysis/functions.h"
#include "core/base/diag.h"
#include "core/base/text.h"
#include "flamegraph/report/annotation.h"
#include "flamegraph/report/source_file.h"

#include <inttypes.h>
#include <stdio.h>

#define HOT_PERCENT 5
#define NUMBER_COLUMNS 5

/* A run of an annotation's spots: those of one file, or of one line. */
struct spots {
	const struct annotation_spot *items;
	size_t count;
	uint64_t total, self;
};

struct listing {
	struct report *report;
	const struct source_options *options;
	struct annotation annotation;
	struct source_file file;
};

static struct spots cut_spots(struct spots *rest, bool one_line)
{
	struct spots run = {rest->items};
	for (; run.count < rest->count; run.count++) {
		const struct annotation_spot *spot = &run.items[run.count];
		if (!span_equal(span_of(spot->file), span_of(run.items->file)) ||
		    (one_line && spot->line != run.items->line))
			break;
		run.total += spot->total;
		run.self += spot->self;
	}
	rest->items += run.count;
	rest->count -= run.count;
	return run;
}

static const char *binary_of(const struct listing *listing, const struct annotation_spot *spot)
{
	return spot->module ? module_path(spot->module) : listing->annotation.binary;
}

static void open_source(struct listing *listing, const struct annotation_spot *spot)
{
	struct source_file *file = &listing->file;
	source_file_init(file, spot->file, &listing->options->folders);
	const char *binary = binary_of(listing, spot);
	time_t recorded = (time_t)(profile_start_unix_ns(listing->report->profile) / 1000000000);
	if (spot->file && !file->path)
		diag_warn("The source file %s was not found; say where it is with --source-dir.",
			  spot->file);
	if (!file->path || !span_is(span_of(file->path), spot->file))
		return;
	if (source_file_is_newer(file, binary))
		diag_warn("%s is newer than %s, so its lines may have moved.", file->path, binary);
	else if (recorded && file->modified > recorded)
		diag_warn("%s is newer than the recording, so its lines may have moved.",
			  file->path);
}

/* Returns the ink for the rest of the row. */
static enum ink put_shares(struct listing *listing, uint64_t weight, enum ink cool)
{
	struct page *page = &listing->report->page;
	struct weight part = weight_of(weight), whole = weight_of(listing->annotation.total);
	if (!weight) {
		page_put_cell(page, INK_PLAIN, SPAN(""), 2 * REPORT_SHARE_COLUMNS + 2);
		return INK_FAINT;
	}
	enum ink ink = report_share(part, whole) >= HOT_PERCENT ? INK_HOT : cool;
	report_put_share(page, ink, part, whole);
	report_put_share(page, INK_FAINT, part, listing->report->profile->total);
	return ink;
}

static void put_line(struct listing *listing, uint64_t number, uint64_t weight)
{
	struct page *page = &listing->report->page;
	enum ink ink = put_shares(listing, weight, INK_PLAIN);
	if (number) {
		page_printf(page, INK_FAINT, "  %*" PRIu64 "  ", NUMBER_COLUMNS, number);
		page_put(page, ink, source_file_line(&listing->file, number));
	} else {
		page_printf(page, INK_FAINT, "  %*s  (no line)", NUMBER_COLUMNS, "");
	}
	page_end_line(page);
}

static void put_gap(struct listing *listing, size_t columns)
{
	put_shares(listing, 0, INK_PLAIN);
	page_put_cell(&listing->report->page, INK_FAINT, SPAN("⋮"), columns);
	page_end_line(&listing->report->page);
}

static void put_instructions(struct listing *listing, struct spots line)
{
	struct page *page = &listing->report->page;
	for (size_t i = 0; i < line.count; i++) {
		const struct annotation_spot *spot = &line.items[i];
		if (i && spot->sequence != spot[-1].sequence + 1)
			put_gap(listing, NUMBER_COLUMNS + 8);
		enum ink ink = put_shares(listing, spot->total, INK_COLD);
		page_printf(page, INK_FAINT, "  %*" PRIx64 ":  ", NUMBER_COLUMNS + 8,
			    spot->elf_vaddr);
		page_put(page, ink, span_of(spot->instruction));
		page_end_line(page);
	}
}

/* Lines without samples, from after `shown` up to `last`. Returns the last line shown. */
static uint64_t put_context(struct listing *listing, uint64_t shown, uint64_t last)
{
	while (shown < last && shown < listing->file.line_count)
		put_line(listing, ++shown, 0);
	return shown;
}

static void put_file(struct listing *listing, struct spots spots)
{
	struct page *page = &listing->report->page;
	const char *path = listing->file.path ? listing->file.path : spots.items->file;
	page_end_line(page);
	page_put_name(page, INK_TITLE, span_of(path ? path : binary_of(listing, spots.items)));
	page_end_line(page);
	page_put_cell(page, INK_FAINT, SPAN("of it"), REPORT_SHARE_COLUMNS);
	page_put_cell(page, INK_FAINT, SPAN("of all"), REPORT_SHARE_COLUMNS);
	page_put_cell(page, INK_FAINT, SPAN("line"), NUMBER_COLUMNS);
	page_end_line(page);

	uint64_t context = listing->options->context, shown = 0, wanted = 0;
	while (spots.count) {
		struct spots line = cut_spots(&spots, true);
		uint64_t number = line.items->line, before = number ? number - 1 : 0;
		uint64_t skip_to = !line.total ? before : before > context ? before - context : 0;
		shown = put_context(listing, shown, wanted < before ? wanted : before);
		if (shown && skip_to > shown + 1 && listing->file.path)
			put_gap(listing, NUMBER_COLUMNS);
		put_context(listing, !shown || skip_to > shown + 1 ? skip_to : shown, before);
		put_line(listing, number, line.total);
		if (listing->options->instructions)
			put_instructions(listing, line);
		shown = number;
		if (number && line.total)
			wanted = number + context;
	}
	put_context(listing, shown, wanted);
}

static void write_weights(struct listing *listing, uint64_t total, uint64_t self)
{
	struct report *report = listing->report;
	report_json_weight(report, "self", weight_of(self));
	report_json_weight(report, "total", weight_of(total));
	report_json_share(report, "total_percent", weight_of(total), report->profile->total);
}

static void write_instructions(struct listing *listing, struct spots line)
{
	struct report *report = listing->report;
	report_json_open(report, "instructions", '[');
	for (size_t i = 0; i < line.count; i++) {
		const struct annotation_spot *spot = &line.items[i];
		char address[24];
		snprintf(address, sizeof address, "0x%" PRIx64, spot->elf_vaddr);
		report_json_open(report, NULL, '{');
		report_json_string(report, "module", module_path(spot->module));
		report_json_string(report, "address", address);
		report_json_string(report, "text", spot->instruction);
		write_weights(listing, spot->total, spot->self);
		report_json_close(report, '}');
	}
	report_json_close(report, ']');
}

static void write_file(struct listing *listing, struct spots spots)
{
	struct report *report = listing->report;
	while (spots.count) {
		struct spots line = cut_spots(&spots, true);
		struct span text = source_file_line(&listing->file, line.items->line);
		char *source = listing->file.path ? mem_strndup(text.ptr, text.len) : NULL;
		report_json_open(report, NULL, '{');
		report_json_string(report, "file", line.items->file);
		report_json_count(report, "line", line.items->line);
		report_json_string(report, "source", source);
		write_weights(listing, line.total, line.self);
		if (listing->options->instructions)
			write_instructions(listing, line);
		report_json_close(report, '}');
		free(source);
	}
}

static void list_files(struct listing *listing, void (*list)(struct listing *, struct spots))
{
	struct spots rest = {listing->annotation.spots.items, listing->annotation.spots.count};
	while (rest.count) {
		struct spots file = cut_spots(&rest, false);
		if (!file.total)
			continue;
		open_source(listing, file.items);
		list(listing, file);
		source_file_release(&listing->file);
	}
}

static void put_listing(struct listing *listing)
{
	const struct annotation *annotation = &listing->annotation;
	struct report *report = listing->report;
	struct weight all = report->profile->total;
	page_end_line(&report->page);
	page_put_name(&report->page, INK_TITLE, annotation->function);
	page_end_line(&report->page);
	char *text =
		mem_format("%.1f%% in total, %.1f%% self. A line's share includes what it calls.",
			   report_share(weight_of(annotation->total), all),
			   report_share(weight_of(annotation->self), all));
	page_put_paragraph(&report->page, INK_PLAIN, span_of(text));
	free(text);
	list_files(listing, put_file);
}

static void write_listing(struct listing *listing)
{
	struct report *report = listing->report;
	report_json_open(report, "annotation", '{');
	report_json_key(report, "name");
	text_add_json(&report->page.text, listing->annotation.function);
	write_weights(listing, listing->annotation.total, listing->annotation.self);
	report_json_open(report, "lines", '[');
	list_files(listing, write_file);
	report_json_close(report, ']');
	report_json_close(report, '}');
}

static bool check_has_lines(const struct listing *listing, struct error *err)
{
	const struct annotation *annotation = &listing->annotation;
	for (size_t i = 0; i < annotation->spots.count; i++)
		if (annotation->spots.items[i].line)
			return true;
	if (listing->report->profile->sites.count > 1)
		return error_set(err,
				 "no source lines are known for %.*s; build %s with debug info. "
				 "Given a perf.data file, --asm shows its instructions",
				 SPAN_ARG(annotation->function),
				 annotation->binary ? annotation->binary : "it");
	return error_set(err,
			 "the input has no source lines for %.*s, or for any other function. They "
			 "are in the perf.data or SVG of a program with debug info, as from: "
			 "flamegraph -- ./app\nGiven a perf.data file, --asm shows instructions "
			 "without it.",
			 SPAN_ARG(annotation->function));
}

static bool prepare(struct listing *listing, struct error *err)
{
	struct annotation *annotation = &listing->annotation;
	if (!annotation->total)
		return error_set(err, "%.*s is not a function with code to show",
				 SPAN_ARG(annotation->function));
	if (listing->options->instructions)
		return annotation_add_instructions(annotation, listing->options->context, err);
	return check_has_lines(listing, err);
}

bool report_source(struct report *report, const struct recording *recording,
		   const struct source_options *options, struct error *err)
{
	struct functions functions;
	functions_init(&functions, report->profile);
	name_id function = functions_find(&functions, report->profile, options->function, err);
	bool ok = function != NAME_NONE;
	if (ok) {
		struct listing listing = {.report = report, .options = options};
		if (recording)
			annotation_init(&listing.annotation, recording,
					names_text(functions.names, function));
		else
			annotation_init_lines(&listing.annotation, report->profile, &functions,
					      function);
		ok = prepare(&listing, err);
		if (ok && report->json)
			write_listing(&listing);
		else if (ok)
			put_listing(&listing);
		annotation_release(&listing.annotation);
	}
	functions_release(&functions);
	return ok;
}
