/* Profiles as text for a terminal. */
#pragma once

#include "core/profile.h"

/* Prints the user's five heaviest functions on stderr, unless -q is set; if the profile has no
 * code of theirs, the five heaviest of all. Calls origin_infer(). */
void report_print_heaviest(struct profile *profile);
