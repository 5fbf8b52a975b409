/* A profile's cells, labels and sites in an order that depends only on the profile's content, and
 * in a size that suits a file. It borrows the profile's strings. */
#pragma once

#include "core/profile/tree.h"

struct breakdown {
	/* Those in use. */
	ARRAY(struct labels) labels;
	/* Those in use, from 1, by node. `node` is a place in the tree's preorder. */
	ARRAY(struct profile_site) sites;
	/* The cells are sorted by node, site, labels and time, and no two are alike. Their ids are
	 * places in the preorder and in the arrays above, and `time_ns` is the number of the
	 * bucket.
	 */
	struct buckets buckets;
};

/* The profile must be settled. Unless `timed` there is one bucket, and no labels are given up. */
void breakdown_init(struct breakdown *breakdown, const struct tree *tree, bool timed);
void breakdown_release(struct breakdown *breakdown);
