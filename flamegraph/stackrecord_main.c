#include "collapse/push/pusher.h"
#include "core/base/diag.h"
#include "record/perfdata/perf_data.h"
#include "record/record.h"
#include "record/session/privileged.h"

#include <sys/stat.h>
#include <unistd.h>

static bool stdout_is_pipe(void)
{
	struct stat status;
	return fstat(STDOUT_FILENO, &status) == 0 &&
	       (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

static bool write_snapshot(void *context, struct recording *recording, const char *path,
			   struct error *err)
{
	(void)context;
	struct output *output = perf_data_open_output(path, err);
	if (output)
		perf_data_write(recording, output);
	return output && output_commit(output, err);
}

/* perf.data holds addresses and ids: names and roots are chosen by the program that reads it. */
static const char *naming_flag(const struct record_options *options)
{
	if (options->naming.include_tid)
		return "--threads";
	if (options->naming.skip_after.count)
		return "--skip-after";
	if (options->naming.symbols.lines)
		return "--lines";
	if (options->naming.symbols.instances)
		return "--instances";
	if (options->naming.symbols.split_unnamed)
		return "--split-unnamed";
	return options->naming.symbols.no_inline ? "--no-inline" : NULL;
}

static void warn_of_idle_flags(const struct record_options *options, bool as_text)
{
	if (!as_text && naming_flag(options))
		diag_warn(
			"a perf.data file does not keep %s: give the flags that shape names to the "
			"program that reads it",
			naming_flag(options));
	if (as_text && options->compression_level && !options->save && !options->perf_command)
		diag_warn("-z has no effect on text");
}

static void write_text(void *output, struct recording *recording)
{
	record_write_script(recording, output);
	output_flush(output);
}

static void choose_text(struct record_options *options, struct output *text)
{
	options->keep_samples = options->stdout_to_stderr = true;
	if (options->snapshot_interval_ns && !options->heap)
		options->intervals = (struct interval_sink){write_text, text};
	else
		options->snapshots = (struct snapshot_sink){PERF_DATA_DEFAULT_PATH, write_snapshot};
}

/* What is pushed goes nowhere else, unless `path` says so. */
static int record_to(const char *path, struct record_options *options, struct pusher *pusher)
{
	struct error err;
	bool as_text = path ? strcmp(path, "-") == 0 : !pusher && stdout_is_pipe();
	warn_of_idle_flags(options, as_text);
	struct output *text = as_text ? output_open(NULL, 0, &err) : NULL;
	if (as_text && !text)
		return diag_fail(&err);
	if (text)
		choose_text(options, text);
	else if (path || !pusher)
		options->output = path ? path : PERF_DATA_DEFAULT_PATH;
	if (pusher)
		pusher_attach(pusher, options, NULL, NULL);

	int status;
	struct recording *recording = record_run(options, &status, &err);
	bool ok = recording && (recording->is_delivered || record_has_samples(recording, &err));
	if (ok && text) {
		if (!recording->is_delivered)
			record_write_script(recording, text);
		ok = output_commit(text, &err);
	} else {
		output_discard(text);
	}
	if (recording)
		status = record_exit_status(recording);
	if (ok)
		record_print_summary(recording);
	else
		diag_fail(&err);
	recording_free(recording);
	return ok || status != EXIT_OK ? status : EXIT_FAILED;
}

int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], ROOT_HELPER_FLAG) == 0)
		return privileged_serve();

	struct record_options options = {.listen = record_print_news};
	struct push_options push = {0};
	const char *output_path = NULL;
	const struct option_spec output_options[] = {
		{"output", 'o', OPTION_PATH, 0, "FILE",
		 "write to FILE (default perf.data); with -, write `perf script` text to stdout"},
		{0},
	};
	const struct program program = {
		.name = "stackrecord",
		.summary = "record a program's call stacks",
		.usage = "[OPTIONS] -- COMMAND [ARGUMENT...]\n[OPTIONS] --pid PID[,PID...]",
		.description =
			"Samples all threads and child processes, and unwinds their stacks while "
			"they run. It needs neither perf nor frame pointers nor root, and where "
			"perf events are denied it uses CPU timers or ptrace.\n\n"
			"The result is a perf.data file, which flamegraph, stackcollapse and perf "
			"all open; an existing one is kept as FILE.old. With `-o -`, or when "
			"stdout "
			"is a pipe, it is the text that `perf script` would print, and the "
			"command's own output goes to stderr.\n\n"
			"The recording is written even if the command fails or you press Ctrl-C. "
			"The exit status is the command's.",
		.groups =
			(const struct option_group[]){
				{"Output", output_options, &output_path},
				{"Recording", record_option_table, &options},
				{"Pushing", push_option_table, &push},
				{"Stacks", naming_option_table, &options.naming},
				{"Symbols", symbol_option_table, &options.naming.symbols},
				{0},
			},
		.examples =
			(const struct program_example[]){
				{"stackrecord -- ./app", "record a program into perf.data"},
				{"stackrecord --pid 1234 --duration 30s",
				 "record a daemon without restarting it"},
				{"stackrecord --wall -- ./app | stackcollapse-perf > app.folded",
				 "fold its running and waiting time"},
				{0},
			},
		.takes_command = true,
	};
	struct arguments arguments = options_parse(&program, argc, argv);
	if (arguments.operand_count)
		options_fail(&program, "a command comes after `--`, as in `stackrecord -- %s`",
			     arguments.operands[0]);
	options.command = arguments.command && arguments.command[0] ? arguments.command : NULL;
	struct error err;
	push_options_set_interval(&push, &options);
	if (!push_options_check(&push, &options, &err) || !record_options_check(&options, &err))
		options_fail(&program, "%s", err.message);

	struct pusher *pusher = push.url ? pusher_new(&push, record_print_news, &err) : NULL;
	int status =
		push.url && !pusher ? diag_fail(&err) : record_to(output_path, &options, pusher);
	if (!pusher_finish(pusher) && status == EXIT_OK)
		status = EXIT_FAILED;
	push_options_release(&push);
	naming_options_release(&options.naming);
	record_options_release(&options);
	return status;
}
