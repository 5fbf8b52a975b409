/* Who calls a function, and what it calls, merged over every place where it appears. */
#pragma once

#include "core/base/error.h"
#include "flamegraph/report/report_parts.h"

#define REPORT_MAX_DEPTH 32u

enum call_direction {
	TO_CALLERS,
	TO_CALLEES,
};

/* Takes a profile and gives the one that report_calls() needs, whose frames are functions and
 * never follow themselves. They are instances if `typed` names one. Call origin_infer() first. */
struct profile *report_calls_prepare(struct profile *profile, const char *typed);

/* A tree of `depth` levels. False if `typed` does not name one function. */
bool report_calls(struct report *report, const char *typed, enum call_direction direction,
		  unsigned depth, struct error *err);
