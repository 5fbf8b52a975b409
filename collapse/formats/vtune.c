/* Intel VTune's top-down report as CSV. A space of indentation is a level of the call tree. */
#include "collapse/formats/line_format.h"
#include "collapse/text/csv.h"

struct vtune {
	struct csv csv;
	size_t function, time, module; /* columns */
};

static const char function_title[] = "Function Stack";

static bool find_columns(struct line_parser *parser, struct vtune *table)
{
	table->function = csv_column(&table->csv, function_title);
	table->time = csv_column(&table->csv, "CPU Time:Self");
	table->module = csv_column(&table->csv, "Module");
	return table->time != CSV_NO_COLUMN ||
	       line_fail(parser, "the report has no \"CPU Time:Self\" column; export it with "
				 "-report top-down -column=\"CPU Time:Self\",Module");
}

static bool parse_milliseconds(struct span cell, uint64_t *milliseconds)
{
	struct weight seconds;
	span_eat_end(&cell, "s");
	if (!csv_measure(span_trim(cell), &seconds) || seconds.whole >= UINT64_MAX / 1000)
		return false;
	uint64_t millisecond = WEIGHT_ONE / 1000;
	*milliseconds = seconds.whole * 1000 + (seconds.fraction + millisecond / 2) / millisecond;
	return true;
}

/* A sum that was added below the table. VTune's own "Total" comes first, with no time of its own.
 */
static bool is_sum_row(const struct profile *profile, struct span indented, uint64_t milliseconds)
{
	return milliseconds && !weight_is_zero(profile->total) &&
	       (span_is(indented, "Total") || span_is(indented, "Sum"));
}

static bool add_row(struct line_parser *parser, struct vtune *table, struct span line)
{
	csv_mend_quoted(&table->csv, table->function);
	struct span function = csv_cell(&table->csv, table->function);
	struct span time = csv_cell(&table->csv, table->time);
	uint64_t milliseconds;
	if (!function.len)
		return line_fail(parser, "the row names no function");
	if (!parse_milliseconds(time, &milliseconds))
		return line_fail(parser, "the CPU time of \"%.*s\" is \"%.*s\", not seconds",
				 LINE_EXCERPT(function), LINE_EXCERPT(time));
	struct span indented = table->csv.cells.items[table->function];
	if (is_sum_row(parser->reader->profile, indented, milliseconds)) {
		line_skip(parser, line);
		return true;
	}
	size_t depth = indented.len - span_trim_start(indented).len;
	name_id name = line_module_frame(parser, csv_cell(&table->csv, table->module),
					 reader_label(parser->reader, function));
	node_id node;
	if (!line_enter_tree(parser, depth, name, &node))
		return false;
	profile_add_untimed(parser->reader->profile, node, weight_of(milliseconds));
	return true;
}

static bool on_line(struct line_parser *parser, struct span line, void *context)
{
	struct vtune *table = context;
	if (!table->csv.delimiter)
		return !csv_take_header(&table->csv, line, function_title) ||
		       find_columns(parser, table);
	if (span_starts(line, "vtune: ") || span_starts(line, "amplxe: ") ||
	    span_starts(line, "#")) {
		line_skip(parser, line);
		return true;
	}
	if (!csv_split(&table->csv, line))
		return line_fail(parser, "a quote is not closed; was the file cut short?");
	if (csv_column(&table->csv, function_title) == table->function)
		return find_columns(parser, table);
	return !csv_filled_cells(&table->csv) || add_row(parser, table, line);
}

static bool read_vtune(struct reader *reader, struct error *err)
{
	struct vtune table = {0};
	reader->profile->unit = UNIT_EVENTS;
	reader->profile->event = profile_keep(reader->profile, SPAN("ms"));
	bool ok = line_format_read(reader, on_line, NULL, &table, err);
	csv_release(&table.csv);
	return ok;
}

static bool is_header(struct span line)
{
	struct csv csv = {0};
	bool found = csv_take_header(&csv, line, function_title);
	csv_release(&csv);
	return found;
}

static enum format_match detect(struct span head)
{
	return line_format_any(head, is_header) ? MATCH_SURE : MATCH_NO;
}

static const struct option_spec options[] = {
	{"no-modules", 0, OPTION_FLAG, offsetof(struct collapse_options, no_modules), NULL,
	 "leave the module out of each frame's name"},
	{0},
};

const struct format format_vtune = {
	.name = "vtune",
	.summary = "a top-down report of Intel VTune, as CSV",
	.example = "vtune -report top-down -call-stack-mode all -column='CPU Time:Self',Module "
		   "-format csv | stackcollapse-vtune",
	.options = options,
	.detect = detect,
	.read = read_vtune,
	.empty_hint = "It needs a header with \"Function Stack\" and \"CPU Time:Self\", and rows.",
};
