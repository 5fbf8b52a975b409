/* Opens perf.data in either of its modes: reads the sections that describe it, and finds where
 * its records lie. Files are read and never mapped, since they may shrink meanwhile. */
#pragma once

#include "core/input.h"
#include "record/perf_data_info.h"

struct perf_data_file {
	struct input *input; /* borrowed */
	struct perf_data_info info;
	/* The records start here. They end at `data_end`, or with the input if that is UINT64_MAX.
	 */
	uint64_t data_start, data_end;
	/* perf was killed before it had finished the file, or what follows the records is lost. */
	bool unfinished;
	/* Why the input could not be read to its end; empty if it could. */
	struct error failure;

	/* Private. */
	struct input_extent extent; /* `fd` is -1 if the input is read as it comes */
	int copy_fd;
};

/* Call perf_data_file_close() even after a failure. */
bool perf_data_file_open(struct perf_data_file *file, struct input *input, struct error *err);
void perf_data_file_close(struct perf_data_file *file);

/* Whether perf_data_file_read() can go to any offset. If not, each read follows the last. */
bool perf_data_file_can_seek(const struct perf_data_file *file);
/* Gives the number of bytes read, which is 0 only at the end or after a `failure`. */
size_t perf_data_file_read(struct perf_data_file *file, uint64_t offset, void *into, size_t size);
