/* The stacks that a stopped thread has switched from: for a signal handler, or to a new segment as
 * Rust's stacker does. They are found by the pointers that lead back to them. A wrong guess costs
 * only a copy, since it is the unwind tables that say what is read. */
#pragma once

#include "record/sources/ptrace/memory_map.h"

/* All zeros is empty. It can be used again and again. */
struct switched_stacks {
	ARRAY(struct event_piece) pieces;
	struct buffer bytes;
};

struct stopped_thread {
	pid_t tid;
	uint64_t sp, thread_pointer;
	uint64_t fp;
};

/* Adds them to a sample that has its stack, and which then borrows from `stacks`. */
void switched_stacks_add(struct switched_stacks *stacks, const struct memory_map *map,
			 struct stopped_thread thread, struct event_sample *sample);
void switched_stacks_release(struct switched_stacks *stacks);
