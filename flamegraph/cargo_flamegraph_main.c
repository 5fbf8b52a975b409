#include "core/base/diag.h"
#include "core/options/option_files.h"
#include "flamegraph/cargo/cargo.h"
#include "flamegraph/command.h"

/* Of a Rust program that panics, and of a test harness with a failure. */
#define PANIC_STATUS 101

static const struct program_example examples[] = {
	{"cargo flamegraph -- input.json", "profile the package's program"},
	{"cargo flamegraph -p server --bin worker --open", "choose one in a workspace"},
	{"cargo flamegraph --unit-test -- parser::large", "profile some unit tests"},
	{"cargo flamegraph --bench sorting -- --profile-time 5", "profile a Criterion benchmark"},
	{0},
};

/* There are no operands here, so an optional value need not be joined to its option. Returns the
 * new count. */
static int join_optional_values(int argc, char **argv, struct arena *arena)
{
	static const char *const optional[] = {"--unit-test", "--unit-bench", "--root", "-z",
					       "--compression-level"};
	int count = 0;
	bool options_ended = false;
	for (int at = 0; at < argc; at++) {
		char *word = argv[at], *next = argv[at + 1];
		options_ended |= strcmp(word, "--") == 0;
		bool joins = false;
		for (size_t i = 0; i < COUNT_OF(optional); i++)
			joins |= !options_ended && strcmp(word, optional[i]) == 0;
		if (joins && next && next[0] != '-') {
			char *joined = mem_format("%s=%s", word, argv[++at]);
			word = (char *)arena_copy(arena, span_of(joined)).ptr;
			free(joined);
		}
		argv[count++] = word;
	}
	argv[count] = NULL;
	return count;
}

/* The first word is a place for the program, which is not built yet. */
static struct string_list command_line(const struct cargo_options *cargo, char **trailing)
{
	struct string_list words = {0};
	ARRAY_PUSH(&words, "");
	enum cargo_kind kind = cargo_options_kind(cargo);
	/* Without --bench, a harness only checks that each benchmark works. */
	bool add_bench = kind == CARGO_BENCH || kind == CARGO_UNIT_BENCH;
	for (; trailing && *trailing; trailing++) {
		add_bench &= strcmp(*trailing, "--bench") != 0 && strcmp(*trailing, "--test") != 0;
		ARRAY_PUSH(&words, *trailing);
	}
	if (add_bench)
		ARRAY_PUSH(&words, "--bench");
	ARRAY_PUSH(&words, NULL);
	return words;
}

/* Tests often open their data by paths that start at the package. */
static void explain_failed_test(const struct cargo_options *cargo,
				const struct cargo_target *target)
{
	if (cargo_options_kind(cargo) >= CARGO_TEST &&
	    !option_files_same("Cargo.toml", target->manifest_path))
		diag_info("it ran in the current folder, where cargo would run it in %.*s; if it "
			  "lacked a file, run cargo flamegraph there",
			  SPAN_ARG(span_folder(span_of(target->manifest_path))));
}

static int build_and_profile(const struct cargo_options *cargo, struct command *command,
			     struct string_list *words)
{
	struct cargo_target target = {0};
	struct error err;
	int status;
	if (cargo_choose(cargo, &target, &err) && cargo_build(cargo, &target, &err)) {
		words->items[0] = target.executable;
		for (size_t i = 0; i < target.own_crates.count; i++)
			ARRAY_PUSH(&command->filter.own_names, target.own_crates.items[i]);
		cargo_set_environment(&target);
		diag_info("profiling %s", target.executable);
		status = command_run(command);
		if (status == PANIC_STATUS)
			explain_failed_test(cargo, &target);
	} else {
		status = diag_fail(&err);
	}
	cargo_target_release(&target);
	return status;
}

int main(int argc, char **argv)
{
	/* Cargo passes the name of the subcommand on. */
	if (argc > 1 && strcmp(argv[1], "flamegraph") == 0) {
		argc--;
		argv++;
	}
	struct arena arena = {0};
	argc = join_optional_values(argc, argv, &arena);

	struct cargo_options cargo = {0};
	struct command command;
	command_init(&command, true);
	struct option_group groups[1 + COMMAND_MAX_GROUPS] = {
		{"Cargo", cargo_option_table, &cargo}};
	memcpy(groups + 1, command.groups, sizeof command.groups);
	const struct program program = {
		.name = "cargo-flamegraph",
		.summary = "build a cargo target, profile it and draw a flame graph",
		.usage = "[OPTIONS] [-- ARGUMENT...]",
		.description =
			"Run it as `cargo flamegraph`. It builds an optimised program, runs it "
			"with the arguments after --, and writes flamegraph.svg.\n\n"
			"Unless your settings say otherwise, the build has enough debug info to "
			"show inlined functions, and is not stripped. No file of yours is edited.",
		.groups = groups,
		.examples = examples,
		.takes_command = true,
		.common_options = "bin example bench package features output open wall async heap "
				  "repeat own-code",
	};
	struct arguments arguments = options_parse(&program, argc, argv);
	if (arguments.operand_count)
		options_fail(&program, "unexpected '%s'; arguments for your program go after --",
			     arguments.operands[0]);
	struct string_list words = command_line(&cargo, arguments.command);
	command.record.command = (char **)words.items;
	struct error err;
	if (!cargo_options_check(&cargo, &err) || !command_check(&command, &err))
		options_fail(&program, "%s", err.message);

	cargo.needs_types = command.record.async;
	int status = build_and_profile(&cargo, &command, &words);
	free(words.items);
	command_release(&command);
	cargo_options_release(&cargo);
	arena_release(&arena);
	return status;
}
