#include "collapse/analysis/origin.h"
#include "collapse/export/export.h"
#include "collapse/tool.h"
#include "core/base/diag.h"

#include <inttypes.h>
#include <unistd.h>

struct settings {
	int format; /* in `format_names`, or -1 */
	bool time_order;
};

static const char *const format_names[] = {"pprof", "speedscope", "callgrind", NULL};

static const struct option_spec options[] = {
	{"format", 'f', OPTION_CHOICE, offsetof(struct settings, format), "FORMAT",
	 "what to write, unless the name given to -o says so", format_names},
	{"time-order", 0, OPTION_FLAG, offsetof(struct settings, time_order), NULL,
	 "for speedscope: write every sample in its order, one profile per thread"},
	{0},
};

static const struct program_example examples[] = {
	{"stackexport --format pprof -o app.pb.gz perf.data && go tool pprof -top app.pb.gz",
	 "use pprof"},
	{"stackexport --time-order -o app.speedscope.json perf.data", "for speedscope"},
	{"stackexport -o callgrind.out app.folded && kcachegrind callgrind.out", "use KCachegrind"},
	{0},
};

static bool write_export(struct tool *tool, const struct exporter *exporter)
{
	uint64_t scale;
	origin_infer(tool->profile);
	if (!export_profile(tool->profile, exporter, tool->output, &scale, &tool->err))
		return false;
	if (scale > 1)
		diag_warn(
			"The %s format has no fractions, so all weights were multiplied by %" PRIu64
			".",
			exporter->name, scale);
	return true;
}

int main(int argc, char **argv)
{
	struct tool tool = {0};
	struct settings settings = {.format = -1};
	tool_add_group(&tool, "Exporting", options, &settings);
	tool_add_group(&tool, "Filters", filter_option_table, &tool.filter);
	const struct program program = {
		.name = "stackexport",
		.summary = "convert profiles for pprof, speedscope or KCachegrind",
		.usage = "--format FORMAT [OPTIONS] [FILE...]",
		.description =
			"Reads profiles of any format, or stdin, merges them and writes one file. "
			"pprof's format is also what Pyroscope and Parca take. A comparison from "
			"stackdiff is written with both its sides.",
		.groups = tool_groups(&tool),
		.examples = examples,
	};
	struct arguments arguments = options_parse(&program, argc, argv);
	const struct exporter *exporter = settings.format < 0
						  ? export_for_path(tool.output_path)
						  : export_named(format_names[settings.format]);
	if (!exporter)
		options_fail(&program, "choose a --format: pprof, speedscope or callgrind");
	if (settings.time_order && !exporter->has_time_order)
		options_fail(&program, "the %s format has no order of time", exporter->name);
	if (exporter->binary && !tool.output_path && isatty(STDOUT_FILENO))
		options_fail(&program, "the %s format is binary; write it to a file with -o",
			     exporter->name);
	tool.reading.keep_timeline = settings.time_order;
	tool.reading.keep_breakdown = true;
	return tool_finish(&tool, tool_open(&tool) && tool_read(&tool, arguments) &&
					  write_export(&tool, exporter));
}
