/* Writes a profile as folded stacks. */
#pragma once

#include "core/io/output.h"
#include "core/profile/profile.h"

/* One line per stack with weight, sorted by the bytes of the stack: "a;b;c 12", or
 * "a;b;c BEFORE AFTER" for a differential profile. */
void folded_write(const struct profile *profile, struct output *output);
