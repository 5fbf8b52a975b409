#include "collapse/analysis/functions.h"
#include "collapse/analysis/origin.h"
#include "collapse/analysis/time_range.h"
#include "collapse/formats/perf/perf_data.h"
#include "collapse/tool.h"
#include "core/base/diag.h"
#include "flamegraph/report/report.h"
#include "flamegraph/report/report_calls.h"
#include "flamegraph/report/report_source.h"
#include "record/perfdata/perf_data.h"

#include <unistd.h>

#define DEFAULT_LIMIT 20
#define DEFAULT_CONTEXT 4
#define HEAD_BYTES 64

struct settings {
	unsigned limit;
	enum report_order order;
	const char *callers, *callees;
	unsigned depth;
	struct source_options source;
	unsigned width;
	int color;
	bool json;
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

static const struct program_example examples[] = {
	{"stackreport perf.data", "list the heaviest functions"},
	{"stackreport --callers malloc --own-code --depth 2 app.folded", "see who allocates"},
	{"stackreport --annotate parse flamegraph.svg", "find the hot lines"},
	{"stackreport --from 1m30s --to 1m31s flamegraph.svg", "see what ran in that second"},
	{"stackdiff -n old.data new.data | stackreport", "see what changed"},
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

static bool write_report(struct tool *tool, const struct settings *settings,
			 const struct recording *recording)
{
	bool calls = settings->callers || settings->callees, ok = true;
	if (settings->order == ORDER_CHANGE && !tool->profile->differential)
		return error_set(
			&tool->err,
			"--sort change needs a comparison: stackdiff BEFORE AFTER | stackreport");
	origin_infer(tool->profile);
	if (calls)
		tool->profile = report_calls_prepare(
			tool->profile, settings->callers ? settings->callers : settings->callees);
	struct report report = report_for(tool, settings);
	report_start(&report);
	if (settings->callers)
		ok = report_calls(&report, settings->callers, TO_CALLERS, settings->depth,
				  &tool->err);
	if (ok && settings->callees)
		ok = report_calls(&report, settings->callees, TO_CALLEES, settings->depth,
				  &tool->err);
	if (ok && settings->source.function)
		ok = report_source(&report, recording, &settings->source, &tool->err);
	if (!calls && !settings->source.function)
		report_top(&report, settings->order);
	report_finish(&report);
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

static bool disassemble(struct tool *tool, const struct settings *settings, const char *path)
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
		.limit = DEFAULT_LIMIT, .depth = 1, .source.context = DEFAULT_CONTEXT};
	tool_add_group(&tool, "Reports", options, &settings);
	tool_add_group(&tool, "Filters", filter_option_table, &tool.filter);
	const struct program program = {
		.name = "stackreport",
		.summary = "show a profile's heaviest functions, calls and lines in the terminal",
		.usage = "[OPTIONS] [FILE...]",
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
		ok = tool_read(&tool, arguments) && write_report(&tool, &settings, NULL);
	free(settings.source.folders.items);
	return tool_finish(&tool, ok);
}
