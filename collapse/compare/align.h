/* Where each stack of the earlier profile goes in the tree of the later one. */
#pragma once

#include "core/profile/profile.h"

enum alignment {
	ALIGN_EXACTLY,
	/* Threads that bear the name of a renamed program are the same threads. */
	ALIGN_PROGRAMS,
	/* Also, a function that has left one caller and turned up under another is followed. */
	ALIGN_FUNCTIONS,
};

/* Gives the node in `after` of each node of `before`, and adds those that are missing. Notes what
 * was not placed by its names alone. `scale` brings earlier weights to the later ones' terms. The
 * caller frees the array. */
node_id *align_nodes(struct profile *after, const struct profile *before, double scale,
		     enum alignment alignment);
