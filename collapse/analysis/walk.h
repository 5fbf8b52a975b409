/* Visits every node below the root twice: on entering it, and on leaving it after all its
 * descendants. Siblings come in no particular order; core/profile/tree.h has a stable one.
 *
 *	struct walk walk;
 *	for (walk_init(&walk, profile); walk_next(&walk);)
 *		... walk.node, walk.leaving ...
 *	walk_release(&walk);
 */
#pragma once

#include "core/profile/profile.h"

struct walk {
	node_id node;
	bool leaving;

	/* Private. */
	const struct profile *profile;
	node_id *first_child, *next_sibling;
};

/* Borrows the profile, which must gain no nodes meanwhile. */
void walk_init(struct walk *walk, const struct profile *profile);
bool walk_next(struct walk *walk);
void walk_release(struct walk *walk);
