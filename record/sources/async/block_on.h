/* The future that a thread drives in block_on(). It is in no list of tasks: it lies on the thread's
 * stack, or in a box that the stack points at, and debug info gives its type but not its place. */
#pragma once

#include "record/model/address_space.h"
#include "record/sources/async/async_program.h"
#include "record/sources/async/future_walk.h"

/* What outlasts a look at one thread. All zeros but `tid` is new. */
struct block_on {
	pid_t tid;
	/* The offset is its address, or 0 if that is not known. No type means no block_on(). */
	struct rust_part future;
	int evidence;	    /* the most that has spoken for that address */
	uint64_t sightings; /* of the thread at rest, since that address was chosen */
	uint64_t call;	    /* stands for the frames that lead to it */
	/* Where it was last found waiting, and for how many looks that is still believed. */
	uint64_t sp, pc;
	unsigned credit;
};

enum block_on_state {
	BLOCK_ON_NONE,	  /* there is no such future, or it is being polled */
	BLOCK_ON_WAITING, /* it is suspended */
	BLOCK_ON_BUSY, /* the thread is running, in that future or not, and perhaps after its end */
	BLOCK_ON_HIDDEN, /* it is suspended, but was not found */
};

/* One thread at a time. Borrows the programs. */
struct block_on_finder *block_on_finder_new(struct async_programs *programs);
void block_on_finder_free(struct block_on_finder *finder);

/* `walk` is set up for the process, whose code `space` describes. */
enum block_on_state block_on_examine(struct block_on_finder *finder, struct block_on *thread,
				     pid_t pid, struct address_space *space,
				     struct future_walk *walk);
