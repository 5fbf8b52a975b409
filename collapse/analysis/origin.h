/* Whose code each frame is: the user's, a dependency's, the standard library's, the system's or
 * the kernel's. Judged from its source file, module and name by the rules in origin.rules. */
#pragma once

#include "core/profile/profile.h"

struct origin_rules;

/* Fills frame_info.origin for every name that has none, by the built-in rules. Frames that say
 * nothing, such as FRAME_UNKNOWN, stay ORIGIN_UNKNOWN. Calling it again changes nothing. */
void origin_infer(struct profile *profile);
/* The same by other rules (see origin_rules.h), of which the user's also replace a known origin.
 * Returns, per name, whether it is scaffolding: the standard library, a runtime or start-up code.
 * The caller frees the array. */
bool *origin_infer_by(struct profile *profile, const struct origin_rules *rules);

/* A thread may have the name of a function, so ask by node where there is one. */
enum origin origin_of_node(const struct profile *profile, node_id node);

/* One word, as in rule files and JSON: "own", "dependency", "standard", "system", "kernel"... */
const char *origin_word(enum origin origin);
