/* Has cargo build one target for profiling. */
#pragma once

#include "flamegraph/cargo/cargo_config.h"

enum cargo_kind {
	CARGO_BIN,
	CARGO_EXAMPLE,
	CARGO_TEST,
	CARGO_BENCH,
	CARGO_UNIT_TEST,
	CARGO_UNIT_BENCH,
	CARGO_KIND_COUNT,
};

enum cargo_unit_kind {
	CARGO_UNIT_ANY,
	CARGO_UNIT_LIB,
	CARGO_UNIT_BIN,
};

/* All zeros is the default. */
struct cargo_options {
	const char
		*targets[CARGO_KIND_COUNT]; /* NULL if not asked for; "" for whichever there is */
	enum cargo_unit_kind unit_kind;
	bool lib;
	const char *package, *manifest_path;

	const char *profile;
	bool dev, release;
	const char *triple, *target_dir, *jobs;
	struct string_list features, configs, unstable;
	bool all_features, no_default_features;
	bool locked, offline, frozen;
	bool needs_types; /* in the debug info; set by the program */
};

extern const struct option_spec cargo_option_table[];
/* Works out what --lib means. False if options contradict each other. */
bool cargo_options_check(struct cargo_options *options, struct error *err);
enum cargo_kind cargo_options_kind(const struct cargo_options *options);
void cargo_options_release(struct cargo_options *options);

/* All zeros before cargo_choose(). Every string lies in the arena. */
struct cargo_target {
	const char *name, *package, *package_id, *manifest_path;
	bool library;
	const char *workspace_root, *target_dir;
	const char *build_dir;	       /* empty before cargo 1.91 */
	struct string_list own_crates; /* the target, and the libraries of the workspace */

	struct cargo_config config;

	/* From cargo_build(). */
	const char *executable;
	struct string_list library_dirs; /* where `cargo run` would have it find shared libraries */
	struct string_list variables;	 /* for the program: a name, its value, and so on */

	struct arena arena;
};

/* Asks cargo about the workspace, and finds the one target that the options mean. */
bool cargo_choose(const struct cargo_options *options, struct cargo_target *target,
		  struct error *err);
/* Cargo's progress and the compiler's messages go to stderr. */
bool cargo_build(const struct cargo_options *options, struct cargo_target *target,
		 struct error *err);
/* Sets the variables that cargo gives to a program that it runs. */
void cargo_set_environment(const struct cargo_target *target);
void cargo_target_release(struct cargo_target *target);
