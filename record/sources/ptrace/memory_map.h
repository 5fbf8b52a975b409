/* A process's mappings, read from /proc and reported as the kernel's perf events would. */
#pragma once

#include "record/process/procfs.h"

/* All zeros is empty. */
struct memory_map {
	uint64_t due_ns; /* clear it on a sign of change */

	/* Private. */
	ARRAY(struct procfs_mapping) mappings; /* only the first thread's stack has its path */
};

/* Whether it explains a thread's registers, and is not so old that it should be read anyway. */
bool memory_map_is_current(const struct memory_map *map, uint64_t pc, uint64_t sp, uint64_t now_ns);
/* Reports the code that is new. `scratch` is overwritten. */
void memory_map_read(struct memory_map *map, pid_t pid, uint64_t time_ns, struct event_sink sink,
		     struct buffer *scratch);
bool memory_map_has(const struct memory_map *map, uint64_t runtime_addr);
/* The mapping at the address, if all of it is one stack; else NULL. */
const struct procfs_mapping *memory_map_stack_at(const struct memory_map *map,
						 uint64_t runtime_addr);
/* How much is worth copying from the stack pointer up. */
size_t memory_map_stack_bytes(const struct memory_map *map, uint64_t sp);
void memory_map_release(struct memory_map *map);
