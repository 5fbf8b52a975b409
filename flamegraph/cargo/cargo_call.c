#include "flamegraph/cargo/cargo_call.h"

#include "core/base/diag.h"
#include "core/base/text.h"
#include "core/io/process.h"

struct string_list cargo_call_start(const struct cargo_options *options, const char *subcommand)
{
	struct string_list call = {0};
	const char *cargo = getenv("CARGO");
	ARRAY_PUSH(&call, cargo && *cargo ? cargo : "cargo");
	ARRAY_PUSH(&call, subcommand);
	cargo_call_add(&call, "--manifest-path", options->manifest_path);
	for (size_t i = 0; i < options->configs.count; i++)
		cargo_call_add(&call, "--config", options->configs.items[i]);
	for (size_t i = 0; i < options->unstable.count; i++)
		cargo_call_add(&call, "-Z", options->unstable.items[i]);
	if (options->locked || options->frozen)
		ARRAY_PUSH(&call, "--locked");
	if (options->offline || options->frozen)
		ARRAY_PUSH(&call, "--offline");
	if (diag_level() == DIAG_QUIET)
		ARRAY_PUSH(&call, "--quiet");
	return call;
}

void cargo_call_add(struct string_list *call, const char *flag, const char *value)
{
	if (!value)
		return;
	ARRAY_PUSH(call, flag);
	ARRAY_PUSH(call, value);
}

bool cargo_call_run(struct string_list *call, struct buffer *out, struct error *err)
{
	ARRAY_PUSH(call, NULL);
	char *const *argv = (char *const *)call->items;
	struct buffer typed = {0};
	text_add_command(&typed, argv);
	diag_detail("running %s", buffer_string(&typed));
	buffer_release(&typed);
	bool ok = process_capture(argv, SPAN(""), out, err);
	free(call->items);
	return ok;
}

const char *cargo_json_text(struct json object, const char *key)
{
	return json_text(json_member(object, key)).ptr;
}

bool cargo_json_lists(struct json object, const char *key, const char *wanted)
{
	struct json_items list = json_items(json_member(object, key));
	for (struct json item; json_next(&list, &item);)
		if (span_is(json_text(item), wanted))
			return true;
	return false;
}

/* A library's kinds are its crate types. */
bool cargo_json_is_library(struct json target)
{
	static const char *const types[] = {"lib",    "rlib",	   "dylib",
					    "cdylib", "staticlib", "proc-macro"};
	for (size_t i = 0; i < COUNT_OF(types); i++)
		if (cargo_json_lists(target, "kind", types[i]))
			return true;
	return false;
}

bool cargo_json_has_kind(struct json target, const struct cargo_options *options)
{
	enum cargo_kind kind = cargo_options_kind(options);
	/* Cargo's flags are named after its kinds. */
	if (kind < CARGO_UNIT_TEST)
		return cargo_json_lists(target, "kind", cargo_option_table[kind].name);
	if (cargo_json_is_library(target))
		return options->unit_kind != CARGO_UNIT_BIN;
	return options->unit_kind != CARGO_UNIT_LIB && cargo_json_lists(target, "kind", "bin");
}
