/* From modules and their addresses back to what a process had, for events and files that are made
 * of a recording. */
#pragma once

#include "record/model/address_space.h"
#include "record/process/event.h"

/* Sets `*mapping` to NULL if the place lies in none, and then gives its address as it is. */
uint64_t placing_runtime_addr(struct address_space *space, struct unwind_place place,
			      const struct mapping **mapping);
/* As the kernel would report it. The result borrows `path`, which is overwritten. */
struct event_mmap placing_describe(const struct mapping *mapping, struct buffer *path);
