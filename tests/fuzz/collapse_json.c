/* The JSON parser, and the formats that are JSON. */
#include "tests/fuzz/reading.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	for (const struct format *const *format = formats; *format; format++)
		if ((*format)->is_json)
			read_as(*format, (struct span){(const char *)data, size});
	return 0;
}
