/* Reads the memory of a process while it runs. Nothing stops it, so what is read may be torn. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/memory.h"

#include <sys/types.h>

struct memory_range {
	uint64_t start, end;
};

struct target_memory {
	int fd;
	/* Heaps and stacks, and every mapping; both in order. The owner keeps them up to date. */
	ARRAY(struct memory_range) anonymous, mapped;

	/* Private. */
	ARRAY(struct memory_copy) copies;
	struct buffer bytes;
};

/* False, with errno set, on failure. After an exec, every read fails. */
bool target_memory_open(struct target_memory *memory, pid_t pid);
void target_memory_close(struct target_memory *memory);

/* Copies a block in one step, or as much of its start as there is. Reads are served from such
 * copies where they can be, which is faster, and gives parts that belong together. The result is
 * borrowed until the next call. */
struct span target_memory_fetch(struct target_memory *memory, uint64_t address, size_t size);
void target_memory_forget(struct target_memory *memory);

/* An unsigned number of up to 8 bytes. */
bool target_memory_number(struct target_memory *memory, uint64_t address, size_t size,
			  uint64_t *number);
/* 0 if it cannot be read. */
uint64_t target_memory_word(struct target_memory *memory, uint64_t address);

/* The mapping that holds an address; or NULL. */
const struct memory_range *target_memory_anonymous(const struct target_memory *memory,
						   uint64_t address);
bool target_memory_is_mapped(const struct target_memory *memory, uint64_t address);
