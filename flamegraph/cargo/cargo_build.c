#include "core/base/diag.h"
#include "core/io/process.h"
#include "flamegraph/cargo/cargo_call.h"
#include "flamegraph/cargo/cargo_profile.h"

#include <unistd.h>

/* Lines, inlined functions and their full names, but no variables or types. */
#define DEBUG_LEVEL "1"

static const char *subcommand_for(enum cargo_kind kind)
{
	if (kind == CARGO_BENCH || kind == CARGO_UNIT_BENCH)
		return "bench";
	return kind == CARGO_TEST || kind == CARGO_UNIT_TEST ? "test" : "build";
}

static const char *profile_for(const struct cargo_options *options, const char *subcommand)
{
	if (options->profile)
		return options->profile;
	if (options->dev)
		return strcmp(subcommand, "test") == 0 ? "test" : "dev";
	return strcmp(subcommand, "bench") == 0 ? "bench" : "release";
}

static void warn_of_setting(const char *profile, const char *effect, const char *key,
			    const char *value)
{
	char *variable = cargo_profile_variable(profile, key);
	diag_warn("Your settings for the %s profile %s. To override them for this run, set %s=%s.",
		  profile, effect, variable, value);
	free(variable);
}

static void add_setting(struct string_list *call, struct cargo_target *target, const char *profile,
			const char *assignment)
{
	char *setting = mem_format("profile.\"%s\".%s", profile, assignment);
	cargo_call_add(call, "--config", arena_copy(&target->arena, span_of(setting)).ptr);
	free(setting);
}

/* With any debug info, cargo strips nothing unless it is told to. */
static void add_debug_info(struct string_list *call, struct cargo_target *target, const char *name)
{
	struct cargo_profile profile = cargo_profile_read(&target->config, name);
	if (profile.debug == CARGO_UNSET && !profile.built_on_dev)
		add_setting(call, target, name, "debug=" DEBUG_LEVEL);
	if (profile.debug == CARGO_HINDERS)
		warn_of_setting(name, "turn debug info off, so inlined functions will be missing",
				"debug", DEBUG_LEVEL);
	if (profile.strip == CARGO_HINDERS)
		warn_of_setting(name, "strip the program, so functions will be missing or nameless",
				"strip", "none");
}

static struct string_list build_call(const struct cargo_options *options,
				     struct cargo_target *target)
{
	enum cargo_kind kind = cargo_options_kind(options);
	static const char *const flags[CARGO_KIND_COUNT] = {"--bin",   "--example", "--test",
							    "--bench", "--bin",	    "--bin"};
	const char *subcommand = subcommand_for(kind), *profile = profile_for(options, subcommand);
	struct string_list call = cargo_call_start(options, subcommand);
	if (strcmp(subcommand, "build") != 0)
		ARRAY_PUSH(&call, "--no-run");
	cargo_call_add(&call, "--message-format", "json-render-diagnostics");
	cargo_call_add(&call, "--profile", profile);
	if (options->needs_types) {
		add_setting(&call, target, profile, "debug=true");
		add_setting(&call, target, profile, "split-debuginfo=\"off\"");
		add_setting(&call, target, profile, "strip=false");
	} else {
		add_debug_info(&call, target, profile);
	}

	/* The name alone is ambiguous if the package depends on a release of itself. */
	bool id_is_spec = !strchr(target->package_id, ' ');
	cargo_call_add(&call, "--package", id_is_spec ? target->package_id : target->package);
	if (target->library)
		ARRAY_PUSH(&call, "--lib");
	else
		cargo_call_add(&call, flags[kind], target->name);

	for (size_t i = 0; i < options->features.count; i++)
		cargo_call_add(&call, "--features", options->features.items[i]);
	if (options->all_features)
		ARRAY_PUSH(&call, "--all-features");
	if (options->no_default_features)
		ARRAY_PUSH(&call, "--no-default-features");
	cargo_call_add(&call, "--target", options->triple);
	cargo_call_add(&call, "--target-dir", options->target_dir);
	cargo_call_add(&call, "--jobs", options->jobs);
	return call;
}

/* Building a test also builds the package's binaries, which may have the same name. */
static bool is_ours(struct json artifact, const struct cargo_options *options,
		    const struct cargo_target *target)
{
	struct json crate = json_member(artifact, "target");
	bool for_test = json_truth(json_member(json_member(artifact, "profile"), "test"));
	return *cargo_json_text(artifact, "executable") &&
	       strcmp(cargo_json_text(artifact, "package_id"), target->package_id) == 0 &&
	       strcmp(cargo_json_text(crate, "name"), target->name) == 0 &&
	       cargo_json_has_kind(crate, options) &&
	       (for_test || cargo_options_kind(options) < CARGO_UNIT_TEST);
}

static void add_library_dir(struct cargo_target *target, struct span folder)
{
	ARRAY_PUSH(&target->library_dirs, arena_copy(&target->arena, folder).ptr);
}

static bool lies_in(struct span path, const char *folder)
{
	return *folder && span_eat(&path, folder) && (!path.len || path.ptr[0] == '/');
}

/* Like cargo, take only the folders that lie in the build. */
static void add_linked_paths(struct cargo_target *target, struct json script)
{
	struct json_items paths = json_items(json_member(script, "linked_paths"));
	for (struct json item; json_next(&paths, &item);) {
		struct span path = json_text(item);
		if (!span_starts(path, "/"))
			span_cut(&path, '=');
		if (lies_in(path, cargo_json_text(script, "out_dir")) ||
		    lies_in(path, target->target_dir) || lies_in(path, target->build_dir))
			add_library_dir(target, path);
	}
}

static void add_script_variables(struct cargo_target *target, struct json script)
{
	cargo_add_variable(target, SPAN("OUT_DIR"), json_text(json_member(script, "out_dir")));
	struct json_items pairs = json_items(json_member(script, "env"));
	for (struct json pair; json_next(&pairs, &pair);)
		cargo_add_variable(target, json_text(json_item(pair, 0)),
				   json_text(json_item(pair, 1)));
}

/* An integration test or a benchmark is told where its package's programs are. */
static void add_program_variable(struct cargo_target *target, struct json artifact)
{
	struct json crate = json_member(artifact, "target");
	if (!cargo_json_lists(crate, "kind", "bin") ||
	    json_truth(json_member(json_member(artifact, "profile"), "test")) ||
	    strcmp(cargo_json_text(artifact, "package_id"), target->package_id) != 0)
		return;
	char *name = mem_format("CARGO_BIN_EXE_%s", cargo_json_text(crate, "name"));
	cargo_add_variable(target, span_of(name), json_text(json_member(artifact, "executable")));
	free(name);
}

/* Build scripts copy libraries into the profile's folder, such as target/release. */
static void add_output_dirs(struct cargo_target *target)
{
	struct span folder = span_folder(span_of(target->executable));
	struct span name = span_base_name(folder);
	if (span_is(name, "deps") || span_is(name, "examples"))
		folder = span_folder(folder);
	char *deps = mem_format("%.*s/deps", SPAN_ARG(folder));
	add_library_dir(target, folder);
	add_library_dir(target, span_of(deps));
	free(deps);
}

/* `cargo metadata` does not take --target-dir, and cargo reads it from the current folder. */
static void adopt_target_dir(struct cargo_target *target, const char *given)
{
	char *here = given[0] == '/' ? NULL : getcwd(NULL, 0);
	char *path = mem_format("%s%s%s", here ? here : "", here ? "/" : "", given);
	struct span folder = span_of(path);
	span_eat_end(&folder, "/");
	target->target_dir = arena_copy(&target->arena, folder).ptr;
	free(path);
	free(here);
}

static void add_shared_libraries(struct cargo_target *target, struct json artifact)
{
	if (cargo_json_lists(json_member(artifact, "target"), "kind", "proc-macro"))
		return;
	struct json_items files = json_items(json_member(artifact, "filenames"));
	for (struct json item; json_next(&files, &item);) {
		struct span path = json_text(item);
		if (span_ends(path, ".so"))
			add_library_dir(target, span_folder(path));
	}
}

/* Procedural macros may print what they like among cargo's messages. */
static void read_message(struct span line, const struct cargo_options *options,
			 struct cargo_target *target)
{
	enum cargo_kind kind = cargo_options_kind(options);
	struct json_document document = {0};
	struct json message = {0};
	struct error ignored;
	buffer_add(&document.text, line);
	bool parsed = span_starts(line, "{") && json_parse(&document, &message, &ignored);
	const char *reason = cargo_json_text(message, "reason");
	if (!parsed && line.len) {
		diag_info("%.*s", SPAN_ARG(line));
	} else if (strcmp(reason, "build-script-executed") == 0) {
		add_linked_paths(target, message);
		if (strcmp(cargo_json_text(message, "package_id"), target->package_id) == 0)
			add_script_variables(target, message);
	} else if (strcmp(reason, "compiler-artifact") == 0) {
		add_shared_libraries(target, message);
		if (kind == CARGO_TEST || kind == CARGO_BENCH)
			add_program_variable(target, message);
		if (is_ours(message, options, target))
			target->executable =
				arena_copy(&target->arena,
					   span_of(cargo_json_text(message, "executable")))
					.ptr;
	}
	json_document_release(&document);
}

/* A program that links the standard library dynamically finds it in the toolchain. */
static void add_toolchain_libraries(struct cargo_target *target)
{
	char *rustc = getenv("RUSTC");
	char *const argv[] = {rustc && *rustc ? rustc : "rustc", "--print=target-libdir", NULL};
	struct buffer folder = {0};
	struct error ignored;
	if (process_capture(argv, SPAN(""), &folder, &ignored) && folder.len)
		add_library_dir(target, span_trim(buffer_span(&folder)));
	buffer_release(&folder);
}

bool cargo_build(const struct cargo_options *options, struct cargo_target *target,
		 struct error *err)
{
	if (options->target_dir)
		adopt_target_dir(target, options->target_dir);
	struct string_list call = build_call(options, target);
	struct buffer messages = {0};
	bool ok = cargo_call_run(&call, &messages, err) ||
		  error_set(err, "cannot build %s: %s", target->name, err->message);
	for (struct span rest = buffer_span(&messages); ok && rest.len;)
		read_message(span_cut(&rest, '\n'), options, target);
	buffer_release(&messages);
	if (!ok)
		return false;
	if (!target->executable)
		return error_set(err, "cargo built %s, but that is not a program", target->name);
	add_output_dirs(target);
	add_toolchain_libraries(target);
	return true;
}
