/* Lists the plain values of a TOML file, to see which settings a user has made. It does not check
 * the file: cargo does that. */
#pragma once

#include "core/base/span.h"

/* `key` is the whole dotted path without quotes, as in "profile.release.debug", however the file
 * spreads it over table headers, dotted keys and inline tables. A string comes without its quotes
 * and with its escapes. Arrays are skipped. Both spans are borrowed for the call. */
void toml_keys_visit(struct span text,
		     void (*visit)(void *context, struct span key, struct span value),
		     void *context);
