/* Detection, and every input format, both detected and asked for by name. */
#include "collapse/formats/detection.h"
#include "tests/fuzz/reading.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct span bytes = {(const char *)data, size};
	struct error err;
	struct buffer doubt = {0};
	struct input *input = input_from_memory("input", bytes, &err);
	if (input)
		detection_choose(input, size & 1 ? &format_folded : NULL, &doubt, &err);
	input_close(input);
	buffer_release(&doubt);

	size_t position = 0;
	for (const struct format *const *format = formats; *format; format++, position++) {
		/* perf.data names files to open, and has a target of its own. */
		if (*format != &format_perf_data &&
		    ((*format)->detect(bytes) != MATCH_NO || position % 8 == size / 4 % 8))
			read_as(*format, bytes);
	}
	return 0;
}
