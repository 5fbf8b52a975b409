/* The cost-centre tree in a .prof file of GHC (+RTS -p or -P). A space of indentation is a level.
 * Source locations may hold spaces and wide numbers push columns aside, so the numbers of a row
 * are counted from its end. */
#include "collapse/formats/line_format.h"

struct ghcprof {
	bool in_tree;
	size_t columns_after_cost;
	unsigned scale;
	struct buffer name;
};

static bool is_tree_header(struct span line)
{
	return span_starts(line, "COST CENTRE") && span_contains(line, " entries");
}

/* Takes the first column with the title: the later %time includes callees. */
static bool find_cost_column(struct line_parser *parser, struct ghcprof *tree, struct span header)
{
	const struct collapse_options *options = parser->reader->options;
	struct profile *profile = parser->reader->profile;
	if (options->weigh_time + options->weigh_bytes + options->weigh_ticks > 1)
		return error_set(parser->err, "choose one of --time, --bytes and --ticks");
	const char *title = options->weigh_bytes   ? "bytes"
			    : options->weigh_ticks ? "ticks"
						   : "%time";
	size_t at = span_find(header, title);
	if (at == SPAN_NONE)
		return line_fail(parser,
				 "the report has no \"%s\" column; run the program with "
				 "+RTS -P to get one",
				 title);
	tree->columns_after_cost = 0;
	for (struct span rest = span_drop(header, at + strlen(title)); span_cut_word(&rest).len;)
		tree->columns_after_cost++;
	tree->scale = options->weigh_bytes || options->weigh_ticks ? 1 : 10;
	profile->unit = options->weigh_bytes ? UNIT_BYTES : UNIT_EVENTS;
	if (!options->weigh_bytes)
		profile->event = profile_keep(
			profile, span_of(options->weigh_ticks ? "ticks" : "per mille of time"));
	tree->in_tree = true;
	return true;
}

static bool add_row(struct line_parser *parser, struct ghcprof *tree, struct span line)
{
	struct span rest = span_trim_start(line);
	size_t depth = line.len - rest.len;
	struct span centre = span_cut_word(&rest), module = span_cut_word(&rest);
	for (size_t i = 0; i < tree->columns_after_cost && rest.len; i++)
		span_cut_last_word(&rest);
	struct weight each, cost = {0};
	uint64_t entries;
	bool valid = weight_parse(span_cut_last_word(&rest), &each) == WEIGHT_VALID;
	/* A row that lost its last columns must not pass with another column's number. */
	if (tree->scale > 1)
		valid = valid && span_to_u64(span_cut_last_word(&rest), &entries) &&
			span_is_digits(span_cut_last_word(&rest));
	else
		valid = valid && !each.fraction && span_is_digits(span_cut_last_word(&line));
	for (unsigned i = 0; valid && i < tree->scale; i++)
		valid = weight_add(&cost, each);
	if (!valid)
		return line_fail(parser,
				 "the row of \"%.*s\" lacks the header's columns of numbers",
				 LINE_EXCERPT(centre));

	tree->name.len = 0;
	buffer_add(&tree->name, module);
	buffer_add_char(&tree->name, '.');
	buffer_add(&tree->name, centre);
	node_id node;
	if (!line_enter_tree(parser, depth, reader_label(parser->reader, buffer_span(&tree->name)),
			     &node))
		return false;
	profile_add_untimed(parser->reader->profile, node, cost);
	return true;
}

static bool on_line(struct line_parser *parser, struct span line, void *context)
{
	struct ghcprof *tree = context;
	if (is_tree_header(span_trim(line)))
		return find_cost_column(parser, tree, line);
	if (span_contains(line, "Time and Allocation Profiling Report"))
		tree->in_tree = false;
	return !tree->in_tree || !line.len || add_row(parser, tree, line);
}

static bool read_ghcprof(struct reader *reader, struct error *err)
{
	struct ghcprof tree = {0};
	bool ok = line_format_read(reader, on_line, NULL, &tree, err);
	buffer_release(&tree.name);
	return ok;
}

static bool is_header(struct span line)
{
	return span_starts(line, "COST CENTRE") && span_contains(line, "%alloc");
}

static enum format_match detect(struct span head)
{
	return line_format_any(head, is_header) ? MATCH_SURE : MATCH_NO;
}

static const struct option_spec options[] = {
	{"time", 0, OPTION_FLAG, offsetof(struct collapse_options, weigh_time), NULL,
	 "weigh by the share of time, in tenths of a percent (the default)"},
	{"bytes", 0, OPTION_FLAG, offsetof(struct collapse_options, weigh_bytes), NULL,
	 "weigh by the bytes allocated (needs +RTS -P)"},
	{"ticks", 0, OPTION_FLAG, offsetof(struct collapse_options, weigh_ticks), NULL,
	 "weigh by the ticks of the profiling timer (needs +RTS -P)"},
	{0},
};

const struct format format_ghcprof = {
	.name = "ghcprof",
	.summary = "a .prof file of the Glasgow Haskell Compiler",
	.example = "./app +RTS -P && stackcollapse-ghcprof app.prof",
	.options = options,
	.detect = detect,
	.read = read_ghcprof,
	.empty_hint = "A short run has no time in its cost centres; --bytes shows allocation.",
};
