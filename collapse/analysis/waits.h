/* What tells waiting from running, in a profile of both. */
#pragma once

#include "core/profile/profile.h"

struct waits {
	bool measured; /* otherwise the rest is zero */
	double total;
	/* The ids of threads that did nothing but wait in one place, as a pool's spare ones do. If
	 * all are like that, their waits are what the profile is about, and none is listed. */
	ARRAY(uint32_t) idle_threads;
	double *idle; /* by node: the self weight in those threads; NULL if there are none */
};

/* Call origin_infer() first. */
void waits_init(struct waits *waits, const struct profile *profile);
/* Takes the idle threads' weight out of the stacks and cells. The total stays, so that the other
 * shares do too; such a profile is only fit for ranking. */
void waits_drop_idle(const struct waits *waits, struct profile *profile);
void waits_release(struct waits *waits);

/* Whether the stack that ends at the node was waiting. */
bool waits_at(const struct profile *profile, node_id node);
