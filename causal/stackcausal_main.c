#include "causal/campaign.h"
#include "causal/report.h"
#include "core/base/diag.h"
#include "core/io/output.h"
#include "core/options/option_files.h"

#include <stdio.h>

#define DEFAULT_PROFILE "profile.coz"
#define DEFAULT_SVG "causal.svg"

struct destinations {
	const char *profile, *svg, *json;
};

static const struct option_spec destination_options[] = {
	{"output", 'o', OPTION_PATH, offsetof(struct destinations, profile), "FILE",
	 "add the runs to FILE (default " DEFAULT_PROFILE ")"},
	{"svg", 0, OPTION_PATH, offsetof(struct destinations, svg), "FILE",
	 "draw the curves in FILE (default " DEFAULT_SVG " after a run)"},
	{"json", 0, OPTION_PATH, offsetof(struct destinations, json), "FILE",
	 "write the result as JSON, to stdout in place of the table or to FILE", .implied = "-"},
	{0},
};

static const char description[] =
	"A flame graph shows where time goes; in a threaded program that need not be what is worth "
	"speeding up. stackcausal imitates a speed-up of one function at a time, by pausing the "
	"other threads while it runs, and measures what the whole program gains.\n\n"
	"Mark where a unit of work is done with CAUSAL_PROGRESS() from <flamekit/causal.h>, "
	"stackcausal::progress!() in Rust, or coz's macros, and let the program run for 20 seconds "
	"or more on a quiet machine. Without such points, use --end-to-end.\n\n"
	"The program keeps stdin, stdout and its exit status, and the table goes to stderr. Runs "
	"of the same build add up in the profile, which coz's viewer reads too. Without a command, "
	"profiles are read and the table goes to stdout.";

static const struct program_example examples[] = {
	{"stackcausal -- ./target/release/app",
	 "rank the hottest functions by what they would gain"},
	{"stackcausal -d 30s --lines --only parse -- ./server", "test the lines of one function"},
	{"stackcausal --end-to-end --runs 30 -- ./tool input.txt", "do without progress points"},
	{"stackcausal --json profile.coz", "report on earlier runs"},
	{0},
};

static bool is_stdout(const char *path)
{
	return path && strcmp(path, "-") == 0;
}

static struct results *read_profiles(const struct arguments *arguments, struct error *err)
{
	struct results *results = results_new();
	for (size_t i = 0; i < arguments->operand_count; i++) {
		struct input *input = input_open(arguments->operands[i], err);
		struct span head;
		bool ok = input && input_peek(input, 4, &head, err);
		if (ok && span_is(head, "\177ELF"))
			ok = error_set(err,
				       "%s is a program; to profile it, use: stackcausal -- %s",
				       input_name(input), input_name(input));
		ok = ok && results_read(results, input, err);
		input_close(input);
		if (!ok) {
			results_free(results);
			return NULL;
		}
	}
	return results;
}

/* Fails early if the file could not be written after the run. */
static bool can_write(const char *path, struct error *err)
{
	struct output *output = path ? output_open(path, 0, err) : NULL;
	output_discard(output);
	return output || !path;
}

static bool write_view(const char *path, const struct analysis *analysis,
		       void (*view)(struct buffer *out, const struct analysis *analysis),
		       struct error *err)
{
	struct output *output = output_open(path, 0, err);
	if (output)
		view(output_buffer(output), analysis);
	return output && output_commit(output, err);
}

static bool report(const struct analysis *analysis, const struct destinations *to, bool ran,
		   struct error *err)
{
	bool has_result = analysis->points.count > 0;
	bool ok = true;
	if (ran && !is_stdout(to->json)) {
		struct buffer table = {0};
		causal_report_table(&table, analysis);
		fprintf(stderr, "%s%s", has_result ? "\n" : "", buffer_string(&table));
		buffer_release(&table);
	} else if (!is_stdout(to->json) && !is_stdout(to->svg)) {
		ok = write_view("-", analysis, causal_report_table, err);
	}
	for (size_t i = 0; i < analysis->notes.count; i++) {
		if (has_result || i > 0)
			diag_warn("%s", analysis->notes.items[i]);
		else
			diag_error("%s", analysis->notes.items[i]);
	}
	ok = ok && (!to->json || write_view(to->json, analysis, causal_report_json, err));
	ok = ok &&
	     (!to->svg || !has_result || write_view(to->svg, analysis, causal_report_svg, err));
	if (ok && ran && has_result)
		diag_info("drew %s; the runs add up in %s", to->svg, to->profile);
	return ok;
}

static int profile_and_report(const struct causal_settings *settings,
			      const struct arguments *arguments, const struct destinations *to)
{
	struct error err;
	int status = EXIT_FAILED;
	struct results *results = NULL;
	if (!settings->command)
		results = read_profiles(arguments, &err);
	else if (can_write(to->svg, &err) && can_write(to->json, &err))
		results = campaign_run(settings, to->profile, &status, &err);
	if (!results) {
		diag_fail(&err);
		return status;
	}
	struct analysis *analysis = analysis_new(results);
	if (!settings->command && analysis->points.count)
		status = EXIT_OK;
	if (!report(analysis, to, settings->command, &err))
		status = diag_fail(&err);
	analysis_free(analysis);
	results_free(results);
	return status;
}

static void check_usage(const struct program *program, const struct arguments *arguments,
			const struct destinations *to, struct span experiment_option)
{
	if (arguments->command ? !arguments->command[0] : !arguments->operand_count)
		options_fail(program, "give a command after --, or a profile to read");
	if (!arguments->command && experiment_option.len)
		options_fail(
			program,
			"--%.*s needs a command after --; a profile is reported as it was recorded",
			SPAN_ARG(experiment_option));
	if (arguments->command && arguments->operand_count && is_stdout(to->json))
		options_fail(program,
			     "'%s' is neither an option nor part of the command after --; to write "
			     "JSON there, use --json=%s",
			     arguments->operands[0], arguments->operands[0]);
	if (arguments->command && arguments->operand_count)
		options_fail(program, "'%s' is neither an option nor part of the command after --",
			     arguments->operands[0]);
	if (!arguments->command && to->profile)
		options_fail(program,
			     "-o names the profile of a run; for a report use --svg or --json");
	if (is_stdout(to->profile))
		options_fail(program, "the profile must be a file, since runs add up in it");
	if (is_stdout(to->json) && is_stdout(to->svg))
		options_fail(program, "only one of --json and --svg can go to stdout");
}

/* The option parser knows neither the default names nor that the reports are written. */
static void check_files(const struct program *program, char **command,
			const struct destinations *to)
{
	const struct {
		const char *role, *path;
	} files[] = {{"profile", to->profile}, {"SVG", to->svg}, {"JSON", to->json}};
	for (size_t i = 0; i < COUNT_OF(files); i++) {
		for (size_t j = 0; j < i; j++)
			if (option_files_same(files[j].path, files[i].path))
				options_fail(program, "the %s and the %s would both be %s",
					     files[j].role, files[i].role, files[i].path);
		for (char **word = command; *word; word++)
			if (option_files_same(files[i].path, *word))
				options_fail(
					program,
					"the %s would be written to %s, which the command names",
					files[i].role, *word);
	}
}

int main(int argc, char **argv)
{
	struct causal_settings settings = {0};
	struct destinations to = {0};
	struct span experiment_option = {0};
	const struct program program = {
		.name = "stackcausal",
		.summary = "find the code that is worth speeding up, by causal profiling",
		.usage = "[OPTIONS] -- COMMAND [ARGUMENT...]\n[OPTIONS] PROFILE...",
		.description = description,
		.groups = (const struct option_group[]){{"Experiments", causal_option_table,
							 &settings, &experiment_option},
							{"Output", destination_options, &to},
							{0}},
		.examples = examples,
		.takes_command = true,
	};
	struct arguments arguments = options_parse(&program, argc, argv);
	check_usage(&program, &arguments, &to, experiment_option);
	struct error err;
	if (!causal_settings_complete(&settings, &err))
		options_fail(&program, "%s", err.message);
	settings.command = arguments.command;
	settings.stdout_to_stderr = is_stdout(to.json) || is_stdout(to.svg);
	if (settings.command) {
		to.profile = to.profile ? to.profile : DEFAULT_PROFILE;
		to.svg = to.svg ? to.svg : DEFAULT_SVG;
		check_files(&program, settings.command, &to);
	}
	int status = profile_and_report(&settings, &arguments, &to);
	causal_settings_release(&settings);
	return status;
}
