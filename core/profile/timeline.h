/* A profile's samples in an order that does not depend on how they were read. */
#pragma once

#include "core/profile/profile.h"

struct timeline {
	/* By thread id, and in time order within each thread. None is without weight. */
	struct profile_moment *moments;
	size_t count;
	uint64_t first_ns, last_ns; /* both 0 if there is no clock */
};

void timeline_init(struct timeline *timeline, const struct profile *profile);
void timeline_release(struct timeline *timeline);
