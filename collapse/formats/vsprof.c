/* The Visual Studio profiler's call tree as CSV. Sampling reports have a column of each
 * function's own samples. Instrumentation reports are weighted by their calls, or by --time. */
#include "collapse/formats/line_format.h"
#include "collapse/text/csv.h"

enum measure {
	MEASURE_OWN_COUNT,
	MEASURE_OWN_PERCENT,
	MEASURE_CALLS
};

struct open_row {
	node_id node;
	uint64_t calls;
};

struct vsprof {
	struct csv csv;
	size_t level, function, cost; /* columns */
	enum measure measure;
	ARRAY(struct open_row) open; /* for MEASURE_CALLS: the last row and its callers */
};

/* In order of preference. */
static const struct {
	const char *title;
	enum measure measure;
	const char *noun;
} cost_columns[] = {
	{"Exclusive Samples", MEASURE_OWN_COUNT, NULL},
	{"Self CPU", MEASURE_OWN_COUNT, NULL},
	{"Number of Calls", MEASURE_CALLS, "calls"},
	{"Elapsed Exclusive Time %", MEASURE_OWN_PERCENT, "percent of time"},
};

static bool take_header(struct csv *csv, struct span line)
{
	if (csv_take_header(csv, line, "Function Name") &&
	    csv_column(csv, "Level") == CSV_NO_COLUMN)
		csv->delimiter = 0;
	return csv->delimiter;
}

static bool find_columns(struct line_parser *parser, struct vsprof *table)
{
	struct profile *profile = parser->reader->profile;
	table->level = csv_column(&table->csv, "Level");
	table->function = csv_column(&table->csv, "Function Name");
	for (size_t i = 0; i < COUNT_OF(cost_columns); i++) {
		table->cost = csv_column(&table->csv, cost_columns[i].title);
		table->measure = cost_columns[i].measure;
		if (table->cost == CSV_NO_COLUMN ||
		    (table->measure == MEASURE_CALLS && parser->reader->options->weigh_time))
			continue;
		if (cost_columns[i].noun) {
			profile->unit = UNIT_EVENTS;
			profile->event = profile_keep(profile, span_of(cost_columns[i].noun));
		}
		return true;
	}
	return line_fail(parser, "the report has no column of \"Exclusive Samples\", "
				 "\"Number of Calls\" or \"Elapsed Exclusive Time %%\"");
}

/* Calls do not add up along a tree as time does, so any width is a convention. This is Inferno's,
 * so that old graphs compare: where rows end together, each gives up the calls of the one that
 * ended inside it, if it has more, and counts nothing if the two are then equal. */
static void close_rows(struct profile *profile, struct vsprof *table, size_t depth)
{
	bool nested = table->open.count > depth + 1;
	uint64_t inner_calls = 0;
	while (table->open.count > depth) {
		struct open_row row = table->open.items[--table->open.count];
		if (row.calls != inner_calls)
			profile_add_untimed(profile, row.node, weight_of(row.calls));
		inner_calls = row.calls;
		if (nested && table->open.count &&
		    table->open.items[table->open.count - 1].calls > row.calls)
			table->open.items[table->open.count - 1].calls -= row.calls;
	}
}

static bool parse_cost(struct span cell, enum measure measure, struct weight *cost)
{
	*cost = weight_of(0);
	if (measure != MEASURE_OWN_PERCENT) /* "Self CPU" reads "120 (4.5%)" */
		return csv_count(span_trim(span_cut(&cell, '(')), &cost->whole);
	span_eat_end(&cell, "%");
	return csv_measure(span_trim(cell), cost);
}

static bool add_row(struct line_parser *parser, struct vsprof *table)
{
	struct profile *profile = parser->reader->profile;
	struct span level_cell = csv_cell(&table->csv, table->level);
	struct span function = csv_cell(&table->csv, table->function);
	struct span cost_cell = csv_cell(&table->csv, table->cost);
	uint64_t level;
	struct weight cost;
	if (!csv_count(level_cell, &level))
		return line_fail(parser, "the level is \"%.*s\", not a number",
				 LINE_EXCERPT(level_cell));
	if (!function.len)
		return line_fail(parser, "the row names no function");
	if (!parse_cost(cost_cell, table->measure, &cost))
		return line_fail(parser, "the cost of \"%.*s\" is \"%.*s\", not a number",
				 LINE_EXCERPT(function), LINE_EXCERPT(cost_cell));

	/* Level 0 is the process, which is a frame only for a cost of its own. */
	name_id name = reader_label(parser->reader, function);
	if (!level) {
		profile_add_untimed(profile, profile_child(profile, PROFILE_ROOT, name), cost);
		return true;
	}
	node_id node;
	if (!line_enter_tree(parser, level - 1, name, &node))
		return false;
	if (table->measure == MEASURE_CALLS) {
		close_rows(profile, table, level - 1);
		ARRAY_PUSH(&table->open, (struct open_row){node, cost.whole});
	} else {
		profile_add_untimed(profile, node, cost);
	}
	return true;
}

static bool on_line(struct line_parser *parser, struct span line, void *context)
{
	struct vsprof *table = context;
	if (!table->csv.delimiter)
		return !take_header(&table->csv, line) || find_columns(parser, table);
	if (span_starts(line, "#")) {
		line_skip(parser, line);
		return true;
	}
	if (!csv_split(&table->csv, line))
		return line_fail(parser, "a quote is not closed; was the file cut short?");
	bool header_again = csv_column(&table->csv, "Level") == table->level;
	return header_again || !csv_filled_cells(&table->csv) || add_row(parser, table);
}

static bool read_vsprof(struct reader *reader, struct error *err)
{
	struct vsprof table = {0};
	bool ok = line_format_read(reader, on_line, NULL, &table, err);
	close_rows(reader->profile, &table, 0);
	csv_release(&table.csv);
	free(table.open.items);
	return ok;
}

static bool is_header(struct span line)
{
	struct csv csv = {0};
	bool found = take_header(&csv, line);
	csv_release(&csv);
	return found;
}

static enum format_match detect(struct span head)
{
	return line_format_any(head, is_header) ? MATCH_SURE : MATCH_NO;
}

static const struct option_spec options[] = {
	{"time", 0, OPTION_FLAG, offsetof(struct collapse_options, weigh_time), NULL,
	 "weigh by the share of time"},
	{0},
};

const struct format format_vsprof = {
	.name = "vsprof",
	.summary = "a call tree of the Visual Studio profiler, as CSV",
	.example = "stackcollapse-vsprof CallTreeSummary.csv",
	.options = options,
	.detect = detect,
	.read = read_vsprof,
	.empty_hint = "Expected a call tree whose header has \"Level\" and \"Function Name\".",
};
