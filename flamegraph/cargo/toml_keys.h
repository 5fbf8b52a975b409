/* Lists the plain values of a TOML file, to see which settings a user has made. It does not check
 * the file: cargo does that. */
#pragma once

#include "core/base/buffer.h"

/* `key` is the whole dotted path without quotes, as in "profile.release.debug", however the file
 * spreads it over table headers, dotted keys and inline tables. A string comes without its quotes
 * and with its escapes. Of an array come only its strings, at any depth, each under "KEY[]". Both
 * spans are borrowed for the call. */
void toml_keys_visit(struct span text,
		     void (*visit)(void *context, struct span key, struct span value),
		     void *context);
/* Appends what a value means, during the visit that gave it. */
void toml_keys_unescape(struct buffer *out, struct span value);
