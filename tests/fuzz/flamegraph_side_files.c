/* The files of --nameattr and --cp, and the shortening of names. */
#include "core/base/diag.h"
#include "flamegraph/picture/label.h"
#include "flamegraph/picture/name_attributes.h"
#include "flamegraph/picture/palette_map.h"
#include "tests/fuzz/target.h"

#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	diag_set_level(DIAG_QUIET);
	int fd = memfd_create("input", 0);
	if (fd < 0 || write(fd, data, size) != (ssize_t)size)
		abort();
	char *path = mem_format("/proc/self/fd/%d", fd);
	struct error err;
	name_attributes_free(name_attributes_load(path, &err));
	palette_map_free(palette_map_load(path, &err));
	free(path);
	close(fd);

	struct buffer label = {0};
	label_add(&label, (struct span){(const char *)data, size}, size % 23);
	if (label_columns(buffer_span(&label)) > size % 23)
		abort();
	buffer_release(&label);
	return 0;
}
