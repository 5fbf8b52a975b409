/* Every input format, both detected and asked for by name. */
#include "collapse/formats/format.h"
#include "tests/fuzz/target.h"

static void check_weight_is_conserved(const struct profile *profile)
{
	struct weight sum = {0};
	for (size_t i = 0; i < profile->nodes.count; i++)
		if (!weight_add(&sum, profile->nodes.items[i].self))
			abort();
	if (weight_compare(sum, profile->total))
		abort();
}

/* Calls the reader itself, so that it also meets what detection would keep from it. */
static void read_as(const struct format *format, struct span bytes,
		    const struct collapse_options *options)
{
	struct error err;
	struct input *input = input_from_memory("input", bytes, &err);
	if (!input)
		return;
	struct profile *profile = profile_new();
	profile->keep_timeline = options->keep_timeline;
	struct reader reader;
	reader_init(&reader, input, profile, options);
	if (format->read(&reader, &err))
		check_weight_is_conserved(profile);
	reader_release(&reader);
	profile_free(profile);
	input_close(input);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct span bytes = {(const char *)data, size};
	bool varied = size & 1;
	const struct collapse_options options = {
		.threads = 1,
		.keep_timeline = varied,
		.naming.include_tid = varied,
		.include_offset = varied,
		.include_idle = varied,
		.no_modules = varied,
		.shorten_packages = varied,
		.weigh_time = size % 4 == 1,
		.weigh_bytes = size % 4 == 3,
	};
	size_t position = 0;
	for (const struct format *const *format = formats; *format; format++, position++) {
		/* perf.data names files to open, and has a target of its own. */
		if (strcmp((*format)->name, "perf-data") == 0)
			continue;
		if ((*format)->detect(bytes) != MATCH_NO || position % 8 == size / 4 % 8)
			read_as(*format, bytes, &options);
	}
	return 0;
}
