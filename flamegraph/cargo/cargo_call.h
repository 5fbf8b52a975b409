/* Running cargo and reading its JSON, for cargo_choose.c and cargo_build.c. */
#pragma once

#include "core/base/buffer.h"
#include "flamegraph/cargo/cargo.h"

#include <jansson.h>

/* The cargo that started us, a subcommand, and the options that all subcommands take. */
struct string_list cargo_call_start(const struct cargo_options *options, const char *subcommand);
/* Adds a flag and its value, unless that is NULL. */
void cargo_call_add(struct string_list *call, const char *flag, const char *value);
/* Collects its stdout, and releases `call`. */
bool cargo_call_run(struct string_list *call, struct buffer *out, struct error *err);

/* Both accept NULL and values of the wrong type. The first then gives "". */
const char *cargo_json_text(const json_t *object, const char *key);
bool cargo_json_lists(const json_t *object, const char *key, const char *wanted);

bool cargo_json_is_library(const json_t *target);
/* Whether a target is of the kind that the options ask for. */
bool cargo_json_has_kind(const json_t *target, const struct cargo_options *options);
