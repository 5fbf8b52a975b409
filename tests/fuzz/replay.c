/* Runs a fuzz target on the named files, in builds without libFuzzer. */
#include "core/base/memory.h"
#include "tests/fuzz/target.h"

#include <stdio.h>
#include <sys/stat.h>

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		struct stat status;
		FILE *file = stat(argv[i], &status) == 0 ? fopen(argv[i], "rb") : NULL;
		if (!file) {
			perror(argv[i]);
			return 1;
		}
		/* No larger than the input, so that AddressSanitizer sees reads past its end. */
		uint8_t *data = mem_alloc(status.st_size, 1);
		size_t size = fread(data, 1, status.st_size, file);
		fclose(file);
		LLVMFuzzerTestOneInput(data, size);
		free(data);
	}
	return argc < 2;
}
