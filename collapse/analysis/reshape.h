/* The steps that filters and comparisons are made of. Each returns a new profile and frees the
 * old one. Earlier weights, the timeline and what is known about names are carried over. */
#pragma once

#include "core/profile/profile.h"

enum node_fate {
	FATE_KEEP,
	FATE_HIDE,	/* the frame goes; its weight and its callees pass to its caller */
	FATE_DROP_SELF, /* the stack that ends here goes, but not the longer ones */
	FATE_CUT,	/* both: the frame and the stack that ends here go */
};

/* `fates` holds an enum node_fate per node. A stack with no frame left becomes FRAME_HIDDEN. */
struct profile *reshape_nodes(struct profile *profile, const uint8_t *fates);
/* `rename` appends the new form of a name. Frames that become equal merge. */
struct profile *reshape_names(struct profile *profile,
			      void (*rename)(struct buffer *out, struct span name));
/* a;a;b becomes a;b, and if `indirect` then a;b;a;c becomes a;c. */
struct profile *reshape_recursion(struct profile *profile, bool indirect);
