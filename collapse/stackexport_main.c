#include "collapse/analysis/origin.h"
#include "collapse/export/export.h"
#include "collapse/push/pusher.h"
#include "collapse/tool.h"
#include "core/base/diag.h"
#include "record/record.h"

#include <inttypes.h>
#include <time.h>
#include <unistd.h>

/* Pyroscope refuses what is older, unless it is set otherwise. */
#define FRESH_SECONDS 3600

struct settings {
	int format; /* in `format_names`, or -1 */
	bool time_order, now;
	struct push_options push;
};

static const char *const format_names[] = {"pprof", "speedscope", "callgrind", NULL};

static const struct option_spec options[] = {
	{"format", 'f', OPTION_CHOICE, offsetof(struct settings, format), "FORMAT",
	 "what to write, unless the name given to -o says so", format_names},
	{"time-order", 0, OPTION_FLAG, offsetof(struct settings, time_order), NULL,
	 "for speedscope: write every sample in its order, one profile per thread"},
	{"now", 0, OPTION_FLAG, offsetof(struct settings, now), NULL,
	 "with --push: date the profile now, whenever it was recorded"},
	{0},
};

static const struct program_example examples[] = {
	{"stackexport --format pprof -o app.pb.gz perf.data && go tool pprof -top app.pb.gz",
	 "use pprof"},
	{"stackexport --time-order -o app.speedscope.json perf.data", "for speedscope"},
	{"stackexport -o callgrind.out app.folded && kcachegrind callgrind.out", "use KCachegrind"},
	{"stackexport --push http://localhost:4040 --label version=1.4 perf.data",
	 "send it to Pyroscope"},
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

static int push(struct tool *tool, const struct settings *settings, struct arguments arguments)
{
	struct pusher *pusher = pusher_new(&settings->push, record_print_news, &tool->err);
	bool ok = pusher && tool_open(tool) && tool_read(tool, arguments);
	if (ok && settings->now)
		tool->profile->has_time_of_day = false;
	uint64_t start_s = ok ? profile_start_unix_ns(tool->profile) / 1000000000 : 0;
	ok = ok && pusher_add(pusher, tool->profile, &tool->err);
	bool delivered = pusher_finish(pusher);
	if (!delivered && start_s && start_s + FRESH_SECONDS < (uint64_t)time(NULL))
		diag_info("Pyroscope takes only the last hour's profiles by default; --now dates "
			  "this one now");
	int status = tool_finish(tool, ok);
	return delivered ? status : EXIT_FAILED;
}

int main(int argc, char **argv)
{
	struct tool tool = {0};
	struct settings settings = {.format = -1};
	tool_add_group(&tool, "Exporting", options, &settings);
	tool_add_group(&tool, "Pushing", push_option_table, &settings.push);
	tool_add_group(&tool, "Filters", filter_option_table, &tool.filter);
	const struct program program = {
		.name = "stackexport",
		.summary = "convert profiles for pprof, speedscope or KCachegrind",
		.usage = "--format FORMAT [OPTIONS] [FILE...]\n--push URL [OPTIONS] [FILE...]",
		.description =
			"Reads profiles of any format, or stdin, merges them and writes one file. "
			"pprof's format is also what Pyroscope and Parca take. A comparison from "
			"stackdiff is written with both its sides.",
		.groups = tool_groups(&tool),
		.examples = examples,
	};
	struct arguments arguments = options_parse(&program, argc, argv);
	tool.reading.keep_breakdown = true;
	if (!push_options_check(&settings.push, NULL, &tool.err))
		options_fail(&program, "%s", tool.err.message);
	if (settings.push.url && (settings.format > 0 || settings.time_order || tool.output_path))
		options_fail(&program, "--push sends pprof, and writes no file");
	if (settings.now && !settings.push.url)
		options_fail(&program, "--now goes with --push URL");
	if (settings.push.url) {
		int status = push(&tool, &settings, arguments);
		push_options_release(&settings.push);
		return status;
	}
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
	return tool_finish(&tool, tool_open(&tool) && tool_read(&tool, arguments) &&
					  write_export(&tool, exporter));
}
