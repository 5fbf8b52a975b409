/* Profiles as text for a terminal, or as JSON. All but report_print_heaviest() go between
 * report_start() and report_finish(), and want origin_infer() called first. */
#pragma once

#include "core/base/error.h"
#include "flamegraph/report/report_parts.h"

/* Prints the user's five heaviest functions on stderr, unless -q is set; if the profile has no
 * code of theirs, the five heaviest of all. Calls origin_infer() and waits_drop_idle(), so it is
 * the last use of the profile. */
void report_print_heaviest(struct profile *profile);

enum report_order {
	ORDER_USUAL, /* by change if the profile is differential, otherwise by self weight */
	ORDER_SELF,
	ORDER_TOTAL,
	ORDER_CHANGE,
};

/* The heaviest of all functions, and of the user's. For a comparison, see
 * flamegraph/report/report_change.h. */
void report_top(struct report *report, enum report_order order);
