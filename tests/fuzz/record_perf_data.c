#include "record/perfdata/perf_data.h"
#include "record/record.h"
#include "tests/fuzz/target.h"

static struct recording *read_bytes(struct span bytes, const struct record_options *options)
{
	struct error err;
	struct input *input = input_from_memory("input", bytes, &err);
	struct recording *recording = input ? recording_new(options, &err) : NULL;
	if (recording && !perf_data_read(recording, input, &(struct perf_data_choice){0}, &err)) {
		recording_free(recording);
		recording = NULL;
	}
	input_close(input);
	return recording;
}

/* Whatever can be read can be written, and gives the same samples when it is read again. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct record_options options = {
		.keep_samples = true,
		.compression_level = size % 2,
		.naming.symbols.kallsyms = "/dev/null", /* the real one takes most of the time */
	};
	struct recording *first = read_bytes((struct span){(const char *)data, size}, &options);
	if (!first)
		return 0;
	struct error err;
	profile_free(record_profile(first, &err));

	struct buffer saved = {0};
	struct output *output = output_to_buffer(&saved);
	perf_data_write(first, output);
	output_discard(output);
	struct recording *second = read_bytes(buffer_span(&saved), &options);
	if (!second || second->sample_count != first->sample_count ||
	    second->total_weight != first->total_weight)
		abort();
	recording_free(second);
	recording_free(first);
	buffer_release(&saved);
	return 0;
}
