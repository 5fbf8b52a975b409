/* The table that says whose code a name, module or file is: origin.rules, which is built in, and
 * the user's additions, which take precedence. */
#pragma once

#include "core/base/error.h"
#include "core/base/span.h"

/* Finer than `enum origin`. The nearer to the user, the later. */
enum code_class {
	CLASS_NONE,
	CLASS_KERNEL,
	CLASS_SYSTEM,
	CLASS_GLUE, /* system code that calls the user's: start-up, thread entry, qsort */
	CLASS_STANDARD,
	CLASS_RUNTIME, /* a dependency that only runs the user's code: tokio, rayon */
	CLASS_DEPENDENCY,
	CLASS_OWN,
	CLASS_COUNT,
};

enum rule_field {
	FIELD_NAME,
	FIELD_NAMESPACE, /* what precedes the first `::` */
	FIELD_CRATE,	 /* the same, in Rust programs only */
	FIELD_MODULE,
	FIELD_FILE,
	FIELD_COUNT,
};

struct verdict {
	uint8_t class; /* enum code_class; CLASS_NONE if no rule matches */
	bool from_user;
};

struct origin_rules;

/* The built-in rules. */
struct origin_rules *origin_rules_new(void);
void origin_rules_free(struct origin_rules *rules);

bool origin_rules_load(struct origin_rules *rules, const char *path, struct error *err);
/* Declares a crate, namespace, Go or Java package, or library to be the user's. */
void origin_rules_add_own(struct origin_rules *rules, const char *name);

/* A module's pattern is compared with its base name, unless it has a slash. */
struct verdict origin_rules_match(const struct origin_rules *rules, enum rule_field field,
				  struct span text);
/* By the user's FIELD_NAME rules alone. */
struct verdict origin_rules_match_user(const struct origin_rules *rules, struct span name);
/* Whether only a Rust program would have a function of this name. */
bool origin_rules_is_rust(const struct origin_rules *rules, struct span name);
