/* The source text that --source puts in an SVG: the lines that have weight, and those near them. */
#pragma once

#include "core/base/buffer.h"
#include "core/options/options.h"
#include "core/profile/profile.h"

struct excerpts {
	struct buffer json;	 /* what viewer/source.js describes */
	size_t file_count;	 /* that were found */
	const char *own_missing; /* a file of the user's that was not; the profile's, or NULL */
};

/* Call origin_infer() first. Files are looked for as source_file_init() does. */
void excerpts_init(struct excerpts *excerpts, const struct profile *profile,
		   const struct string_list *folders);
void excerpts_release(struct excerpts *excerpts);
