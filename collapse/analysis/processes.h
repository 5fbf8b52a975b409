/* The processes of a whole machine's profile, by weight. */
#pragma once

#include "core/profile/profile.h"

struct process_share {
	struct span name; /* borrowed from the profile */
	double percent;
};

/* Fills in the heaviest, and gives their number. That is 0 unless the samples were taken processor
 * by processor, and are of several programs. */
size_t processes_heaviest(const struct profile *profile, struct process_share *shares, size_t most);
