#include "collapse/analysis/functions.h"
#include "collapse/analysis/origin.h"
#include "collapse/analysis/time_range.h"
#include "collapse/diff.h"
#include "collapse/formats/perf/perf_data.h"
#include "collapse/tool.h"
#include "core/base/diag.h"
#include "flamegraph/report/report.h"
#include "flamegraph/report/report_calls.h"
#include "flamegraph/report/report_change.h"
#include "flamegraph/report/report_source.h"
#include "record/perfdata/perf_data.h"

#include <unistd.h>

#define DEFAULT_LIMIT 20
#define DEFAULT_CONTEXT 4
#define HEAD_BYTES 64
#define EXIT_REGRESSED 3

struct settings {
	unsigned limit;
	enum report_order order;
	const char *callers, *callees;
	unsigned depth;
	struct source_options source;
	unsigned width;
	int color;
	bool json, markdown;
	bool diff;
	struct diff_options difference;
	bool has_gate;
	struct gate gate;
};

enum {
	COLOR_AUTO,
	COLOR_ALWAYS,
	COLOR_NEVER,
};

#define FIELD(name) offsetof(struct settings, name)

static const struct option_spec options[] = {
	{"top|limit", 0, OPTION_UNSIGNED, FIELD(limit), "COUNT",
	 "show this many rows of each list; 0 shows all (default 20)"},
	{"sort", 0, OPTION_CHOICE, FIELD(order), "KEY", "order the functions by this",
	 (const char *const[]){"auto", "self", "total", "change", NULL}},
	{"callers", 0, OPTION_TEXT, FIELD(callers), "FUNCTION", "show who calls FUNCTION"},
	{"callees", 0, OPTION_TEXT, FIELD(callees), "FUNCTION", "show what FUNCTION calls"},
	{"depth", 0, OPTION_UNSIGNED, FIELD(depth), "LEVELS",
	 "follow callers and callees this far (default 1)"},
	{"annotate", 0, OPTION_TEXT, FIELD(source.function), "FUNCTION",
	 "show the source lines of FUNCTION with their shares"},
	{"asm", 0, OPTION_FLAG, FIELD(source.instructions), NULL,
	 "with --annotate, show each line's instructions too; needs a perf.data file"},
	{"context", 0, OPTION_UNSIGNED, FIELD(source.context), "COUNT",
	 "show this many lines and instructions around the sampled ones (default 4)"},
	{"source-dir", 0, OPTION_LIST, FIELD(source.folders), "DIR",
	 "look for source files here first"},
	{"json", 0, OPTION_FLAG, FIELD(json), NULL,
	 "write JSON, with exact weights and whole names"},
	{"width", 0, OPTION_UNSIGNED, FIELD(width), "COLUMNS",
	 "fit this width instead of the terminal's"},
	{"color", 0, OPTION_CHOICE, FIELD(color), "WHEN", "when to use colour",
	 (const char *const[]){"auto", "always", "never", NULL}},
	{0},
};

static bool parse_limit(void *field, const char *text, struct error *err)
{
	struct settings *settings = field;
	struct span number = span_of(text);
	struct weight percent;
	if (!span_eat_end(&number, "%") || weight_parse(number, &percent) != WEIGHT_VALID)
		return error_set(err, "'%s' is not a percentage such as 10%%", text);
	settings->gate.limit = weight_to_double(percent) / 100;
	settings->has_gate = true;
	return true;
}

static const struct option_spec comparing_options[] = {
	{"diff", 0, OPTION_FLAG, FIELD(diff), NULL,
	 "compare BEFORE with AFTER, or the runs BEFORE... " DIFF_SEPARATOR " AFTER..."},
	{"fail-over", 0, OPTION_CUSTOM, 0, "PERCENT",
	 "exit with 3 if the total, or a function with at least 5% of it, has grown by more than "
	 "this beyond the noise",
	 .parse = parse_limit},
	{"markdown", 0, OPTION_FLAG, FIELD(markdown), NULL,
	 "write the comparison as Markdown, for a pull request"},
	{0},
};

/* As diff_option_table, but -n is taken. */
static const struct option_spec difference_options[] = {
	{"normalize", 0, OPTION_FLAG, offsetof(struct diff_options, normalize), NULL,
	 "compare shares of the total instead of amounts"},
	{"strip-hex", 0, OPTION_FLAG, offsetof(struct diff_options, strip_hex), NULL,
	 "replace addresses such as 0x7f12 with 0x..., so that they compare equal"},
	{0},
};

static const struct program_example examples[] = {
	{"stackreport perf.data", "list the heaviest functions"},
	{"stackreport --callers malloc --own-code --depth 2 perf.data", "see who allocates"},
	{"stackreport --annotate parse flamegraph.svg", "find the hot lines"},
	{"stackreport --from 1m30s --to 1m31s flamegraph.svg", "see what ran in that second"},
	{"stackreport --diff old.svg new.svg", "see what changed"},
	{"stackreport --diff --markdown --fail-over 10% old.svg new.svg", "guard a pull request"},
	{0},
};

static struct report report_for(const struct tool *tool, const struct settings *settings)
{
	bool to_stdout = !tool->output_path || strcmp(tool->output_path, "-") == 0;
	struct report report = {
		.profile = tool->profile,
		.page = to_stdout ? page_for(STDOUT_FILENO) : (struct page){.width = 0},
		.json = settings->json,
		.limit = settings->limit ? settings->limit : SIZE_MAX,
	};
	if (settings->width)
		report.page.width = settings->width;
	if (settings->color != COLOR_AUTO)
		report.page.color = settings->color == COLOR_ALWAYS;
	return report;
}

static bool lists_functions(const struct settings *settings)
{
	return !settings->callers && !settings->callees && !settings->source.function;
}

static const char *comparing_flag(const struct settings *settings)
{
	if (settings->order == ORDER_CHANGE)
		return "--sort change";
	return settings->has_gate ? "--fail-over" : settings->markdown ? "--markdown" : NULL;
}

static bool write_sections(struct report *report, const struct settings *settings,
			   const struct recording *recording, struct error *err)
{
	const struct gate *gate = settings->has_gate ? &settings->gate : NULL;
	if (settings->markdown) {
		report_changes_in_markdown(report, gate);
		return true;
	}
	bool ok = true;
	report_start(report);
	if (settings->callers)
		ok = report_calls(report, settings->callers, TO_CALLERS, settings->depth, err);
	if (ok && settings->callees)
		ok = report_calls(report, settings->callees, TO_CALLEES, settings->depth, err);
	if (ok && settings->source.function)
		ok = report_source(report, recording, &settings->source, err);
	if (lists_functions(settings) && report->profile->differential)
		report_changes(report, settings->order, gate);
	else if (lists_functions(settings))
		report_top(report, settings->order);
	report_finish(report);
	return ok;
}

static bool write_report(struct tool *tool, struct settings *settings,
			 const struct recording *recording)
{
	if (comparing_flag(settings) && !tool->profile->differential)
		return error_set(&tool->err,
				 "%s needs a comparison: stackreport --diff BEFORE AFTER",
				 comparing_flag(settings));
	origin_infer(tool->profile);
	changes_prepare(tool->profile);
	if (settings->has_gate && !gate_judge(&settings->gate, tool->profile, &tool->err))
		return false;
	if (settings->callers || settings->callees)
		tool->profile = report_calls_prepare(
			tool->profile, settings->callers ? settings->callers : settings->callees);
	struct report report = report_for(tool, settings);
	bool ok = write_sections(&report, settings, recording, &tool->err);
	if (ok)
		output_write(tool->output, buffer_span(&report.page.text));
	buffer_release(&report.page.text);
	return ok;
}

static bool check_is_perf_data(struct input *input, struct error *err)
{
	struct span head;
	return input_peek(input, HEAD_BYTES, &head, err) &&
	       (perf_data_recognise(head) ||
		error_set(err,
			  "%s is not a perf.data file, and only those have the addresses that "
			  "--asm needs. Make one with: stackrecord -- ./app",
			  input_name(input)));
}

/* Leaves in the recording only the samples of the profile that it returns. */
static struct profile *profile_of_range(struct recording *recording, const struct time_range *range,
					struct error *err)
{
	struct profile *profile = record_profile(recording, err);
	if (!profile || !time_range_is_set(range))
		return profile;
	profile = time_range_apply(profile, range, err);
	if (!profile)
		return NULL;
	for (size_t i = 0; i < recording->samples.count; i++) {
		const struct recording_sample *sample = &recording->samples.items[i];
		if (sample->time_ns - profile->buckets.origin_ns >
		    (uint64_t)profile->buckets.last_ns)
			recording->stacks.items[sample->stack].weight -= sample->weight;
	}
	return profile;
}

static bool disassemble(struct tool *tool, struct settings *settings, const char *path)
{
	struct error *err = &tool->err;
	struct input *input = input_open(path, err);
	struct record_options naming;
	struct recording *recording = NULL;
	if (input && check_is_perf_data(input, err))
		recording = perf_data_load(input, &tool->reading, &naming, err);
	bool ok = recording &&
		  tool_accept(tool, profile_of_range(recording, &tool->reading.range, err)) &&
		  write_report(tool, settings, recording);
	recording_free(recording);
	input_close(input);
	return ok;
}

static void check_usage(const struct program *program, const struct tool *tool,
			const struct settings *settings, struct arguments arguments)
{
	const struct source_options *source = &settings->source;
	if (!settings->depth || settings->depth > REPORT_MAX_DEPTH)
		options_fail(program, "--depth goes from 1 to %u", REPORT_MAX_DEPTH);
	if (settings->callers && settings->callees &&
	    functions_names_instance(span_of(settings->callers)) !=
		    functions_names_instance(span_of(settings->callees)))
		options_fail(
			program,
			"give generic arguments to both --callers and --callees, or to neither");
	if (source->instructions && !source->function)
		options_fail(program, "--asm goes with --annotate FUNCTION");
	if (source->instructions && arguments.operand_count > 1)
		options_fail(program, "--asm reads one perf.data file");
	if (source->instructions && filter_reshapes(&tool->filter))
		options_fail(program, "--asm works on addresses, to which no filter applies");
}

static void check_comparing(const struct program *program, const struct settings *settings,
			    struct arguments arguments)
{
	struct error err;
	if (settings->diff &&
	    !diff_check_operands(arguments.operands, arguments.operand_count, &err))
		options_fail(program, "--diff: %s", err.message);
	if (!settings->diff && diff_given_flag(&settings->difference))
		options_fail(program, "%s goes with --diff BEFORE AFTER",
			     diff_given_flag(&settings->difference));
	if (settings->markdown &&
	    (settings->json || settings->order == ORDER_SELF || settings->order == ORDER_TOTAL))
		options_fail(program, "--markdown cannot be combined with --json or --sort");
	if (!lists_functions(settings) && (settings->has_gate || settings->markdown))
		options_fail(program, "--fail-over and --markdown are for the list of functions, "
				      "not for --callers, --callees or --annotate");
	if (settings->diff && settings->source.function)
		options_fail(program, "--annotate shows one profile; leave out --diff");
}

static bool read_operands(struct tool *tool, const struct settings *settings,
			  struct arguments arguments)
{
	if (!settings->diff)
		return tool_read(tool, arguments);
	return tool_accept(tool, diff_files(arguments.operands, arguments.operand_count,
					    &tool->reading, &settings->difference, &tool->err));
}

static void warn_of_idle_flags(const struct tool *tool, const struct settings *settings)
{
	const struct source_options *source = &settings->source;
	bool calls = settings->callers || settings->callees;
	if (settings->order != ORDER_USUAL && (calls || source->function))
		diag_warn("--sort has no effect with --callers, --callees or --annotate");
	if (settings->depth != 1 && !calls)
		diag_warn("--depth has no effect without --callers or --callees");
	if (!source->function && (source->folders.count || source->context != DEFAULT_CONTEXT))
		diag_warn("--%s has no effect without --annotate",
			  source->folders.count ? "source-dir" : "context");
	if (source->function && tool->reading.naming.symbols.lines)
		diag_warn("--lines or --srcline has no effect with --annotate");
	if (settings->json && (settings->width || settings->color == COLOR_ALWAYS))
		diag_warn("--%s has no effect with --json", settings->width ? "width" : "color");
}

int main(int argc, char **argv)
{
	struct tool tool = {0};
	struct settings settings = {
		.limit = DEFAULT_LIMIT,
		.depth = 1,
		.source.context = DEFAULT_CONTEXT,
		.difference.alignment = ALIGN_PROGRAMS,
	};
	tool_add_group(&tool, "Reports", options, &settings);
	tool_add_group(&tool, "Comparing", comparing_options, &settings);
	tool_add_group(&tool, "With --diff", difference_options, &settings.difference);
	tool_add_group(&tool, "Noise", diff_judging_option_table, &settings.difference);
	tool_add_group(&tool, "Filters", filter_option_table, &tool.filter);
	const struct program program = {
		.name = "stackreport",
		.summary = "show a profile's heaviest functions, calls and lines in the terminal",
		.usage = "[OPTIONS] [FILE...]\n--diff [OPTIONS] BEFORE AFTER",
		.description =
			"Reads profiles of any format, or stdin. A function's self weight was "
			"spent "
			"in its own code, and its total also in what it calls. Its closures and "
			"generic instances count with it, and recursion counts once.\n\n"
			"A FUNCTION is a whole name, its last parts, or any piece that only one "
			"name has. NO_COLOR and COLUMNS are honoured.",
		.groups = tool_groups(&tool),
		.examples = examples,
	};
	struct arguments arguments = options_parse(&program, argc, argv);
	check_usage(&program, &tool, &settings, arguments);
	check_comparing(&program, &settings, arguments);
	warn_of_idle_flags(&tool, &settings);

	tool.reading.keep_breakdown = true;
	if (settings.source.function)
		tool.reading.naming.symbols.lines = false;
	tool.reading.naming.symbols.split_unnamed |=
		span_contains(span_of(settings.source.function), "+0x");
	bool ok = tool_open(&tool);
	if (ok && settings.source.instructions)
		ok = disassemble(&tool, &settings,
				 arguments.operand_count ? arguments.operands[0] : "-");
	else if (ok)
		ok = read_operands(&tool, &settings, arguments) &&
		     write_report(&tool, &settings, NULL);
	free(settings.source.folders.items);
	int status = tool_finish(&tool, ok);
	/* The report may have gone to a file, and a CI log should say why it stops. */
	if (status == EXIT_OK && settings.gate.failures.count) {
		const char *first = settings.gate.failures.items[0].function;
		diag_error("%s has grown by more than %g%%", first ? first : "the total",
			   100 * settings.gate.limit);
		status = EXIT_REGRESSED;
	}
	gate_release(&settings.gate);
	return status;
}
