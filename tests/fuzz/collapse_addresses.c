/* The formats that list addresses and mappings. */
#include "tests/fuzz/reading.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct format *const chosen[] = {&format_gperftools, &format_jemalloc, &format_pprof,
					       &format_sysprof};
	for (size_t i = 0; i < COUNT_OF(chosen); i++)
		read_as(chosen[i], (struct span){(const char *)data, size});
	return 0;
}
