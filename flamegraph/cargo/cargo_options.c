#include "flamegraph/cargo/cargo.h"

#include "core/base/diag.h"

#define FIELD(name) offsetof(struct cargo_options, name)

/* It starts with a row for each enum cargo_kind, in that order. */
const struct option_spec cargo_option_table[] = {
	{"bin", 'b', OPTION_TEXT, FIELD(targets[CARGO_BIN]), "NAME",
	 "the binary to run (default: the only one, or the package's default-run)"},
	{"example", 0, OPTION_TEXT, FIELD(targets[CARGO_EXAMPLE]), "NAME", "run an example"},
	{"test", 0, OPTION_TEXT, FIELD(targets[CARGO_TEST]), "NAME", "run an integration test"},
	{"bench", 0, OPTION_TEXT, FIELD(targets[CARGO_BENCH]), "NAME", "run a benchmark"},
	{"unit-test", 0, OPTION_TEXT, FIELD(targets[CARGO_UNIT_TEST]), "NAME",
	 "run the unit tests of a library or binary", .implied = ""},
	{"unit-bench", 0, OPTION_TEXT, FIELD(targets[CARGO_UNIT_BENCH]), "NAME",
	 "run the benchmarks within a library or binary", .implied = ""},
	{"unit-test-kind", 0, OPTION_CHOICE, FIELD(unit_kind), "KIND",
	 "which of the two is meant by --unit-test or --unit-bench",
	 (const char *const[]){"any", "lib", "bin", NULL}},
	{"lib", 0, OPTION_FLAG, FIELD(lib), NULL,
	 "run the library's unit tests, or with --unit-bench its benchmarks"},
	{"package", 'p', OPTION_TEXT, FIELD(package), "NAME", "the package that has the target"},
	{"manifest-path", 0, OPTION_PATH, FIELD(manifest_path), "FILE", "the Cargo.toml to use"},
	{"profile", 0, OPTION_TEXT, FIELD(profile), "NAME",
	 "build with this profile (default: release, or bench for benchmarks)"},
	{"dev", 0, OPTION_FLAG, FIELD(dev), NULL, "build without optimisation"},
	{"release", 'r', OPTION_FLAG, FIELD(release), NULL,
	 "build with optimisation (the default)"},
	{"features", 'f', OPTION_LIST, FIELD(features), "LIST", "turn these features on"},
	{"all-features", 0, OPTION_FLAG, FIELD(all_features), NULL, "turn all features on"},
	{"no-default-features", 0, OPTION_FLAG, FIELD(no_default_features), NULL,
	 "leave the default features off"},
	{"target", 0, OPTION_TEXT, FIELD(triple), "TRIPLE", "build for this target"},
	{"target-dir", 0, OPTION_PATH, FIELD(target_dir), "DIR", "build in this folder"},
	{"jobs", 'j', OPTION_TEXT, FIELD(jobs), "N", "compile N crates at once"},
	{"config", 0, OPTION_LIST, FIELD(configs), "KEY=VALUE", "override cargo's configuration"},
	{"unstable", 'Z', OPTION_LIST, FIELD(unstable), "FLAG", "pass -Z FLAG to a nightly cargo"},
	{"locked", 0, OPTION_FLAG, FIELD(locked), NULL, "do not change Cargo.lock"},
	{"offline", 0, OPTION_FLAG, FIELD(offline), NULL, "do not use the network"},
	{"frozen", 0, OPTION_FLAG, FIELD(frozen), NULL, "both --locked and --offline"},
	{0},
};

enum cargo_kind cargo_options_kind(const struct cargo_options *options)
{
	for (enum cargo_kind kind = 0; kind < CARGO_KIND_COUNT; kind++)
		if (options->targets[kind])
			return kind;
	return CARGO_BIN;
}

bool cargo_options_check(struct cargo_options *options, struct error *err)
{
	enum cargo_kind first = cargo_options_kind(options);
	for (enum cargo_kind kind = first + 1; kind < CARGO_KIND_COUNT; kind++)
		if (options->targets[kind])
			return error_set(err, "--%s and --%s each name a target; give one",
					 cargo_option_table[first].name,
					 cargo_option_table[kind].name);
	if (options->dev && (options->profile || options->release))
		return error_set(err, "--dev and --%s each choose a profile; give one",
				 options->profile ? "profile" : "release");
	if (options->lib && (options->unit_kind == CARGO_UNIT_BIN ||
			     (options->targets[first] && first < CARGO_UNIT_TEST)))
		return error_set(err, "--lib and --%s each name a target; give one",
				 options->unit_kind ? "unit-test-kind bin"
						    : cargo_option_table[first].name);
	if (options->lib && !options->targets[first]) {
		diag_info("a library is not a program, so this runs its unit tests, as --unit-test "
			  "does; --example and --bench choose other code that uses it");
		first = CARGO_UNIT_TEST;
		options->targets[first] = "";
	}
	if (options->lib)
		options->unit_kind = CARGO_UNIT_LIB;
	if (options->unit_kind && first < CARGO_UNIT_TEST)
		return error_set(err, "--unit-test-kind goes with --unit-test or --unit-bench");
	return true;
}

void cargo_options_release(struct cargo_options *options)
{
	free(options->features.items);
	free(options->configs.items);
	free(options->unstable.items);
}
