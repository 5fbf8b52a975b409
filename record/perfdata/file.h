/* Opens perf.data in either of its modes: reads the sections that describe it, and finds where
 * its records lie. A file is mapped, since nearly all of one with stack copies is never needed. */
#pragma once

#include "core/io/input.h"
#include "record/perfdata/info.h"
#include "symbols/elf/file_map.h"

struct perf_data_file {
	struct input *input; /* borrowed */
	struct perf_data_info info;
	/* All of the file; or `ptr` is NULL, and the records come from perf_data_file_read(). */
	struct span bytes;
	/* Where the records lie. UINT64_MAX is the end of the input. */
	uint64_t data_start, data_end;
	/* perf was killed before it had finished the file, or what follows the records is lost. */
	bool unfinished;
	/* Why the input could not be read to its end; empty if it could. */
	struct error failure;

	/* Private. */
	struct file_map *map;
};

/* Call perf_data_file_close() even after a failure. */
bool perf_data_file_open(struct perf_data_file *file, struct input *input, struct error *err);
void perf_data_file_close(struct perf_data_file *file);

/* Gives the number of bytes read, which is 0 only at the end or after a `failure`. */
size_t perf_data_file_read(struct perf_data_file *file, void *into, size_t size);
/* Lets go of the memory that these bytes take. They stay readable. */
void perf_data_file_forget(const struct perf_data_file *file, uint64_t offset, uint64_t size);
/* Whether someone has cut the file short while it was being read. */
bool perf_data_file_has_shrunk(const struct perf_data_file *file);
