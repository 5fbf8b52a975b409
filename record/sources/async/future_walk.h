/* Follows a suspended future in a process to what it waits for, guided by its type alone. */
#pragma once

#include "record/sources/async/await_chains.h"
#include "record/sources/async/rust_types.h"
#include "record/sources/async/target_memory.h"

/* Branches that wait at once, as those of join! and select! do, have equal shares. */
struct future_leaf {
	uint32_t chain;
	double share;
};

struct future_walk {
	/* Set by the caller, and borrowed. */
	struct target_memory *memory;
	struct await_chains *chains;
	struct rust_index *index;
	struct rust_types *types;
	uint64_t bias; /* from the program's addresses to runtime ones */

	/* The result. Release with free(leaves.items). */
	ARRAY(struct future_leaf) leaves;

	/* Private. */
	bool is_torn;
	unsigned steps;
};

/* Replaces the leaves with at least one. The future's offset is its address. False if its memory
 * made no sense, as when it changed while it was read. */
bool future_walk_run(struct future_walk *walk, struct rust_part future);

/* How much speaks for a suspended future of this type at this address: states that are possible,
 * and pointers that lead somewhere. 0 or less if it cannot be one. */
int future_walk_evidence(struct future_walk *walk, struct rust_part future);

/* Whether a future gets a frame. */
bool future_is_shown(struct span label);
