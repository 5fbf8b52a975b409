/* The variables that `cargo run` and `cargo test` give to a program. */
#include "flamegraph/cargo/cargo_call.h"

void cargo_add_variable(struct cargo_target *target, struct span name, struct span value)
{
	if (!name.len || span_find_char(name, '=') != SPAN_NONE)
		return;
	ARRAY_PUSH(&target->variables, arena_copy(&target->arena, name).ptr);
	ARRAY_PUSH(&target->variables, arena_copy(&target->arena, value).ptr);
}

void cargo_add_package_variables(struct cargo_target *target, struct json package)
{
	static const char *const fields[][2] = {
		{"CARGO_MANIFEST_PATH", "manifest_path"},
		{"CARGO_PKG_DESCRIPTION", "description"},
		{"CARGO_PKG_HOMEPAGE", "homepage"},
		{"CARGO_PKG_LICENSE", "license"},
		{"CARGO_PKG_LICENSE_FILE", "license_file"},
		{"CARGO_PKG_NAME", "name"},
		{"CARGO_PKG_README", "readme"},
		{"CARGO_PKG_REPOSITORY", "repository"},
		{"CARGO_PKG_RUST_VERSION", "rust_version"},
		{"CARGO_PKG_VERSION", "version"},
	};
	for (size_t i = 0; i < COUNT_OF(fields); i++)
		cargo_add_variable(target, span_of(fields[i][0]),
				   json_text(json_member(package, fields[i][1])));
	cargo_add_variable(target, SPAN("CARGO_MANIFEST_DIR"),
			   span_folder(json_text(json_member(package, "manifest_path"))));

	struct span version = json_text(json_member(package, "version"));
	version = span_cut(&version, '+');
	cargo_add_variable(target, SPAN("CARGO_PKG_VERSION_MAJOR"), span_cut(&version, '.'));
	cargo_add_variable(target, SPAN("CARGO_PKG_VERSION_MINOR"), span_cut(&version, '.'));
	cargo_add_variable(target, SPAN("CARGO_PKG_VERSION_PATCH"), span_cut(&version, '-'));
	cargo_add_variable(target, SPAN("CARGO_PKG_VERSION_PRE"), version);

	struct buffer authors = {0};
	struct json_items items = json_items(json_member(package, "authors"));
	for (struct json author; json_next(&items, &author);)
		buffer_printf(&authors, "%s%s", authors.len ? ":" : "", json_text(author).ptr);
	cargo_add_variable(target, SPAN("CARGO_PKG_AUTHORS"), buffer_span(&authors));
	buffer_release(&authors);
}

static void set_variable(const char *name, const char *value)
{
	if (*name && setenv(name, value, true) != 0)
		mem_exhausted();
}

static bool is_on(const struct cargo_config *config, struct span name, const char *key)
{
	const struct cargo_value *value = cargo_config_find(config, "env", name, key);
	return value && strcmp(value->text, "true") == 0;
}

/* NAME = "text", or NAME = { value = "text", force = true, relative = true }. */
static void set_configured_variables(const struct cargo_config *config)
{
	for (name_id id = 0; id < config->values.count; id++) {
		struct span name = names_text(config->keys, id);
		if (!span_eat(&name, "env.") || span_ends(name, ".force") ||
		    span_ends(name, ".relative") || span_contains(name, "="))
			continue;
		span_eat_end(&name, ".value");
		const struct cargo_value *value = &config->values.items[id];
		bool relative = is_on(config, name, "relative") && value->text[0] != '/';
		char *variable = mem_strndup(name.ptr, name.len);
		char *text = mem_format("%s%s%s", relative ? value->root : "", relative ? "/" : "",
					value->text);
		/* Cargo's own variables are stronger, and it builds this one from the inherited. */
		if (!span_is(name, "LD_LIBRARY_PATH") &&
		    (!getenv(variable) || is_on(config, name, "force")))
			set_variable(variable, text);
		free(text);
		free(variable);
	}
}

void cargo_set_environment(const struct cargo_target *target)
{
	set_configured_variables(&target->config);
	for (size_t i = 0; i < target->variables.count; i += 2)
		set_variable(target->variables.items[i], target->variables.items[i + 1]);

	struct buffer path = {0};
	for (size_t i = 0; i < target->library_dirs.count; i++)
		buffer_printf(&path, "%s%s", i ? ":" : "", target->library_dirs.items[i]);
	struct span inherited = span_of(getenv("LD_LIBRARY_PATH"));
	if (path.len && inherited.len)
		buffer_printf(&path, ":%s", inherited.ptr);
	if (path.len)
		set_variable("LD_LIBRARY_PATH", buffer_string(&path));
	buffer_release(&path);
}
