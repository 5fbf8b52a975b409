/* Loads an input that is one JSON document, perhaps among a few lines of other output. */
#pragma once

#include "collapse/text/reader.h"
#include "core/base/json.h"

/* Release `document` whether or not this succeeds. */
bool json_input_read(struct reader *reader, struct json_document *document, struct json *root,
		     struct error *err);

/* For detect(): whether `head` holds JSON with a member of this name, at any depth. */
bool json_input_has_key(struct span head, const char *key);
/* Whether it is JSON from its first character. */
bool json_input_is_all(struct span head);
