/* A profile arranged for walking: subtree totals, and children in an order that depends only on
 * the profile's content. It borrows the profile, which must not change meanwhile. */
#pragma once

#include "core/profile/profile.h"

/* Arrays are indexed by node_id. Nodes without weight in their subtree are nobody's children. */
struct tree {
	const struct profile *profile;
	struct weight *total;
	struct weight *total_before; /* NULL unless the profile is differential */
	/* The children of N are children[first_child[N]] up to children[first_child[N + 1]], in
	 * byte order of their names. */
	uint32_t *first_child;
	node_id *children;
	/* The root and every node with weight, each before its children and after all the
	 * descendants of its earlier siblings. */
	node_id *preorder;
	size_t count;
	uint32_t *depth; /* 0 for the root */
	uint32_t max_depth;
};

void tree_init(struct tree *tree, const struct profile *profile);
/* Much quicker: only `first_child` and `children`, which then list nodes without weight too. */
void tree_init_order(struct tree *tree, const struct profile *profile);
void tree_release(struct tree *tree);
