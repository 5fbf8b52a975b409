/* Fits names into the room that there is. viewer/label.js shortens by the same rules.
 *
 * Room is counted in columns: East Asian letters and emoji take two. What is appended is valid
 * UTF-8 without control characters. */
#pragma once

#include "core/base/buffer.h"

size_t label_columns(struct span text);

/* Appends the text, or its start and an ellipsis; nothing, if under three letters would remain. */
void label_add_clipped(struct buffer *out, struct span text, size_t columns);

/* Appends as much of a function's name as fits. First to go are generic arguments, then traits,
 * the path from the left, closures and clone suffixes, and last the end of its own name. */
void label_add(struct buffer *out, struct span name, size_t columns);
