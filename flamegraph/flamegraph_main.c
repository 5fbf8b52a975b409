#include "core/base/diag.h"
#include "core/io/process.h"
#include "flamegraph/command.h"

#include <unistd.h>

/* The options cannot be parsed before this is known, since it decides what -c means. */
static bool asks_to_record(char **argv)
{
	static const char *const targets[] = {
		"--", "--pid", "-a", "--all-cpus", "--system-wide", "--cpu", "--cgroup"};
	for (; *argv; argv++) {
		struct span word = span_of(*argv);
		struct span flag = span_take(word, span_find_char(word, '='));
		for (size_t i = 0; i < COUNT_OF(targets); i++)
			if (span_is(flag, targets[i]))
				return true;
		if (span_eat(&word, "-p") && (!word.len || !char_is_letter(word.ptr[0])))
			return true;
	}
	return false;
}

static bool is_on_path(const char *name)
{
	char *path = process_find_program(name);
	bool found = path;
	free(path);
	return found;
}

int main(int argc, char **argv)
{
	struct command command;
	command_init(&command, asks_to_record(argv));
	command_add_input_groups(&command);
	const struct program program = {
		.name = "flamegraph",
		.summary = "profile a program, or read a profile, and draw a flame graph",
		.usage = "[OPTIONS] -- COMMAND [ARGUMENT...]\n"
			 "[OPTIONS] --pid PID[,PID...]\n"
			 "[OPTIONS] -a | --cpu LIST | --cgroup PATH\n"
			 "[OPTIONS] [FILE...]",
		.description =
			"With a command or --pid, records where the time goes and writes "
			"flamegraph.svg. It needs no perf, no frame pointers and no root. The "
			"command keeps stdin, stdout and stderr, and its exit status is ours.\n\n"
			"Otherwise reads the files, or stdin, in any format that stackcollapse "
			"reads, and writes the picture to stdout.\n\n"
			"-c is --cmd when recording, and --colors otherwise.",
		.groups = command.groups,
		.examples =
			(const struct program_example[]){
				{"flamegraph -- ./target/release/app", "profile a program"},
				{"flamegraph --pid 1234 --duration 10s",
				 "profile a running daemon"},
				{"flamegraph --wall -- ./app", "include the time spent waiting"},
				{"flamegraph --heap -- ./app", "show who holds memory"},
				{"perf script | flamegraph > out.svg", "draw what perf recorded"},
				{"flamegraph --diff before.svg after.svg -o change.svg",
				 "show what changed"},
				{0},
			},
		.takes_command = true,
		.common_options = "output open pid duration wall async heap root repeat diff "
				  "own-code from to",
	};
	struct arguments arguments = options_parse(&program, argc, argv);
	command.inputs = arguments.operands;
	command.input_count = arguments.operand_count;
	command.record.command = arguments.command;
	command.recording = arguments.command || command.record.pids.count ||
			    record_is_of_machine(&command.record);

	struct error err;
	if (!command_check(&command, &err))
		options_fail(&program, "%s", err.message);
	const char *first = command.input_count ? command.inputs[0] : "";
	if (*first && !strchr(first, '/') && access(first, F_OK) != 0 && is_on_path(first))
		options_fail(
			&program,
			"there is no file '%s'. To profile that program, run: flamegraph -- %s",
			first, first);
	int status = command_run(&command);
	command_release(&command);
	return status;
}
