/* Files that people take for a profile that we read, and what to bring instead. */
#pragma once

#include "core/base/span.h"

/* A phrase to follow the file's name, or NULL. `head` is the start of the file. */
const char *lookalike_explain(struct span head);
/* The same for text that no format claims, and that is nearly folded stacks. */
const char *lookalike_explain_unclaimed(struct span head);
