/* --from and --to: the part of a profile between two times. */
#pragma once

#include "collapse/text/options.h"
#include "core/profile/profile.h"

/* For OPTION_CUSTOM, into a struct time_point. */
bool time_point_parse(void *field, const char *text, struct error *err);

static inline bool time_range_is_set(const struct time_range *range)
{
	return range->from.kind != TIME_NONE || range->to.kind != TIME_NONE;
}

/* When one of several inputs was recorded, in nanoseconds since 1970. */
struct time_extent {
	uint64_t start_ns, end_ns;
	bool is_needed;
};

/* Sets `is_needed` for those that the range may touch, and for the first and the last, from which
 * offsets count. */
void time_range_choose(const struct time_range *range, struct time_extent *inputs, size_t count);

/* Takes a settled profile, and returns what lies in the range: the buckets whose middle is at or
 * after its start, and before its end. NULL, with the profile freed, if that is nothing. The
 * message says what the input covers. */
struct profile *time_range_apply(struct profile *profile, const struct time_range *range,
				 struct error *err);
