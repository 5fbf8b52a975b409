/* Loads an input that is one JSON document, perhaps among a few lines of other output. */
#pragma once

#include "collapse/text/reader.h"

#include <jansson.h>

/* Where the first line that opens an object, or an array of objects, starts; or SPAN_NONE. */
size_t json_input_start(struct span text);
/* Every number is loaded as a real. Release with json_decref(). NULL on failure. */
json_t *json_input_read(struct reader *reader, struct error *err);
