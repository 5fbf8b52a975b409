/* Finds the target in what `cargo metadata` says of the workspace. */
#include "core/base/text.h"
#include "flamegraph/cargo/cargo_call.h"

#define CHOICES_SHOWN 20

struct candidate {
	struct json package, target;
};

struct search {
	const struct cargo_options *options;
	struct json metadata;
	enum cargo_kind kind;
	const char *name; /* "" for any */
	ARRAY(struct candidate) found;
};

static const char *const kind_words[CARGO_KIND_COUNT] = {
	[CARGO_BIN] = "binary",
	[CARGO_EXAMPLE] = "example",
	[CARGO_TEST] = "integration test",
	[CARGO_BENCH] = "benchmark",
	[CARGO_UNIT_TEST] = "library or binary",
	[CARGO_UNIT_BENCH] = "library or binary",
};

/* Cargo names the library of package a-b a_b. */
static bool is_named(struct json target, const char *wanted)
{
	const char *name = cargo_json_text(target, "name");
	bool library = cargo_json_is_library(target);
	for (; *name && (*name == *wanted || (library && *name == '_' && *wanted == '-')); name++)
		wanted++;
	return !*name && !*wanted;
}

static bool is_asked_package(const struct search *search, struct json package)
{
	if (!search->options->package)
		return true;
	struct span version = span_of(search->options->package), name = span_cut(&version, '@');
	return span_is(name, cargo_json_text(package, "name")) &&
	       span_equal(version,
			  span_take(span_of(cargo_json_text(package, "version")), version.len));
}

static void gather(struct search *search, const char *name, bool default_members_only)
{
	struct json_items packages = json_items(json_member(search->metadata, "packages"));
	search->found.count = 0;
	for (struct json package; json_next(&packages, &package);) {
		if (!is_asked_package(search, package) ||
		    (default_members_only &&
		     !cargo_json_lists(search->metadata, "workspace_default_members",
				       cargo_json_text(package, "id"))))
			continue;
		struct json_items targets = json_items(json_member(package, "targets"));
		for (struct json target; json_next(&targets, &target);) {
			if (cargo_json_has_kind(target, search->options) &&
			    (!*name || is_named(target, name)))
				ARRAY_PUSH(&search->found, (struct candidate){package, target});
		}
	}
}

static void prefer_default_run(struct search *search)
{
	size_t kept = 0;
	for (size_t i = 0; i < search->found.count; i++) {
		struct candidate candidate = search->found.items[i];
		if (is_named(candidate.target, cargo_json_text(candidate.package, "default_run")))
			search->found.items[kept++] = candidate;
	}
	if (kept)
		search->found.count = kept;
}

/* One line for each candidate, with the flags that choose it. */
static void add_choices(struct buffer *out, const struct search *search)
{
	bool workspace = json_count(json_member(search->metadata, "packages")) > 1;
	for (size_t i = 0; i < search->found.count && i < CHOICES_SHOWN; i++) {
		struct candidate candidate = search->found.items[i];
		buffer_add_string(out, "\n ");
		if (workspace)
			buffer_printf(out, " -p %s", cargo_json_text(candidate.package, "name"));
		buffer_printf(out, " --%s ", cargo_option_table[search->kind].name);
		text_add_shell_word(out, span_of(cargo_json_text(candidate.target, "name")));
		if (search->kind >= CARGO_UNIT_TEST)
			buffer_printf(out, " --unit-test-kind %s",
				      cargo_json_is_library(candidate.target) ? "lib" : "bin");
	}
	if (search->found.count > CHOICES_SHOWN)
		buffer_printf(out, "\n  and %zu more", search->found.count - CHOICES_SHOWN);
}

static void explain_failure(struct search *search, struct error *err)
{
	struct buffer text = {0};
	if (search->found.count) {
		buffer_add_string(&text, "several targets fit; choose one:");
	} else {
		buffer_printf(&text, "there is no %s", kind_words[search->kind]);
		if (*search->name)
			buffer_printf(&text, " named '%s'", search->name);
		if (search->options->package)
			buffer_printf(&text, " in package %s", search->options->package);
		gather(search, "", false);
		buffer_add_string(&text,
				  search->found.count
					  ? "; choose one:"
					  : "; choose something to run with --bin, --example, "
					    "--test, --bench or --unit-test");
	}
	add_choices(&text, search);
	error_format(err, 0, "%s", buffer_string(&text));
	buffer_release(&text);
}

static bool check_package(const struct search *search, struct error *err)
{
	struct json_items packages = json_items(json_member(search->metadata, "packages"));
	struct buffer names = {0};
	bool found = !search->options->package;
	for (struct json package; json_next(&packages, &package);) {
		found |= is_asked_package(search, package);
		buffer_printf(&names, "%s%s", names.len ? ", " : "",
			      cargo_json_text(package, "name"));
	}
	if (!found)
		error_format(err, 0, "the workspace has no package '%s'; it has %s",
			     search->options->package, buffer_string(&names));
	buffer_release(&names);
	return found;
}

/* As cargo does, look first in the package that we stand in, or the workspace's defaults. */
static bool find(struct search *search, struct error *err)
{
	if (!check_package(search, err))
		return false;
	gather(search, search->name, true);
	if (!search->found.count)
		gather(search, search->name, false);
	if (search->kind == CARGO_BIN && !*search->name)
		prefer_default_run(search);
	if (search->found.count == 1)
		return true;
	explain_failure(search, err);
	return false;
}

static const char *keep(struct cargo_target *target, struct json object, const char *key)
{
	return arena_copy(&target->arena, span_of(cargo_json_text(object, key))).ptr;
}

/* A benchmark may well be called alloc, which does not make the standard library the user's. */
static void add_own_crate(struct cargo_target *target, struct json crate)
{
	static const char *const standard[] = {"std", "core", "alloc", "test"};
	const char *name = keep(target, crate, "name");
	for (size_t i = 0; i < COUNT_OF(standard); i++)
		if (strcmp(name, standard[i]) == 0)
			return;
	ARRAY_PUSH(&target->own_crates, name);
}

static void describe(struct cargo_target *target, struct json metadata, struct candidate chosen)
{
	target->name = keep(target, chosen.target, "name");
	target->library = cargo_json_is_library(chosen.target);
	target->package = keep(target, chosen.package, "name");
	cargo_add_package_variables(target, chosen.package);
	target->package_id = keep(target, chosen.package, "id");
	target->manifest_path = keep(target, chosen.package, "manifest_path");
	target->workspace_root = keep(target, metadata, "workspace_root");
	target->target_dir = keep(target, metadata, "target_directory");
	target->build_dir = keep(target, metadata, "build_directory");

	struct json_items packages = json_items(json_member(metadata, "packages"));
	for (struct json package; json_next(&packages, &package);) {
		struct json_items crates = json_items(json_member(package, "targets"));
		for (struct json crate; json_next(&crates, &crate);) {
			if (crate.token == chosen.target.token || cargo_json_is_library(crate))
				add_own_crate(target, crate);
		}
	}
}

static bool read_metadata(const struct cargo_options *options, struct json_document *document,
			  struct json *metadata, struct error *err)
{
	struct string_list call = cargo_call_start(options, "metadata");
	cargo_call_add(&call, "--format-version", "1");
	ARRAY_PUSH(&call, "--no-deps");
	if (!cargo_call_run(&call, &document->text, err))
		return error_set(err, "cannot read the workspace: %s", err->message);
	return json_parse(document, metadata, err) ||
	       error_set(err, "cannot read the output of cargo metadata: %s", err->message);
}

bool cargo_choose(const struct cargo_options *options, struct cargo_target *target,
		  struct error *err)
{
	struct json_document document = {0};
	struct json metadata = {0};
	bool found = read_metadata(options, &document, &metadata, err);
	struct search search = {options, metadata, cargo_options_kind(options)};
	search.name = span_of(options->targets[search.kind]).ptr;
	found = found && find(&search, err);
	if (found) {
		describe(target, metadata, search.found.items[0]);
		cargo_config_read(&target->config, &options->configs, target->workspace_root);
	}
	free(search.found.items);
	json_document_release(&document);
	return found;
}

void cargo_target_release(struct cargo_target *target)
{
	free(target->own_crates.items);
	free(target->library_dirs.items);
	free(target->variables.items);
	cargo_config_release(&target->config);
	arena_release(&target->arena);
}
