/* A function's source lines and instructions, each with its share of the samples. */
#pragma once

#include "flamegraph/report/report_parts.h"
#include "record/model/recording.h"

struct source_options {
	const char *function; /* as typed */
	bool instructions;
	unsigned context; /* lines and instructions to show around the sampled ones */
	struct string_list folders;
};

/* Only instructions need the recording, which the report's profile was made from. */
bool report_source(struct report *report, const struct recording *recording,
		   const struct source_options *options, struct error *err);
