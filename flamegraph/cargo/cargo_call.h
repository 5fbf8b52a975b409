/* Running cargo and reading its JSON, for the files of this folder. */
#pragma once

#include "core/base/json.h"
#include "flamegraph/cargo/cargo.h"

/* The cargo that started us, a subcommand, and the options that all subcommands take. */
struct string_list cargo_call_start(const struct cargo_options *options, const char *subcommand);
/* Adds a flag and its value, unless that is NULL. */
void cargo_call_add(struct string_list *call, const char *flag, const char *value);
/* Collects its stdout, and releases `call`. */
bool cargo_call_run(struct string_list *call, struct buffer *out, struct error *err);

/* Both accept absent values and those of the wrong type. The first then gives "". */
const char *cargo_json_text(struct json object, const char *key);
bool cargo_json_lists(struct json object, const char *key, const char *wanted);

/* Both add to the target's variables, of which a later one is stronger. */
void cargo_add_variable(struct cargo_target *target, struct span name, struct span value);
void cargo_add_package_variables(struct cargo_target *target, struct json package);

bool cargo_json_is_library(struct json target);
/* Whether a target is of the kind that the options ask for. */
bool cargo_json_has_kind(struct json target, const struct cargo_options *options);
