/* What the targets for input formats share. */
#pragma once

#include "collapse/formats/format.h"
#include "tests/fuzz/target.h"

static inline void check_weight_is_conserved(const struct profile *profile)
{
	struct weight sum = {0};
	for (size_t i = 0; i < profile->nodes.count; i++)
		if (!weight_add(&sum, profile->nodes.items[i].self))
			abort();
	if (weight_compare(sum, profile->total))
		abort();
}

/* Calls the reader itself, so that it also meets what detection would keep from it. */
static inline void read_as(const struct format *format, struct span bytes)
{
	bool varied = bytes.len & 1;
	const struct collapse_options options = {
		.threads = 1,
		.open_no_binaries = true,
		.naming.include_tid = varied,
		.include_offset = varied,
		.include_idle = varied,
		.no_modules = varied,
		.shorten_packages = varied,
		.weigh_time = bytes.len % 4 == 1,
		.weigh_bytes = bytes.len % 4 == 3,
	};
	struct error err;
	struct input *input = input_from_memory("input", bytes, &err);
	if (!input)
		return;
	struct profile *profile = profile_new();
	profile->keep_timeline = profile->keep_breakdown = varied;
	struct reader reader;
	reader_init(&reader, input, profile, &options);
	if (format->read(&reader, &err)) {
		check_weight_is_conserved(profile);
		profile_settle(profile);
	}
	reader_release(&reader);
	profile_free(profile);
	input_close(input);
}
