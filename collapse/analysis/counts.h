/* What weights tell about the samples behind them, where the input does not say. */
#pragma once

#include "core/profile/profile.h"

/* Whether a profile that states no unit has weights too large to be numbers of samples. Folded
 * stacks of perf's periods or of bytes do. */
bool counts_are_not_samples(const struct profile *profile);
/* What to call such weights; NULL for any others. */
const char *counts_noun(const struct profile *profile);

/* What a sample weighs, so that sampling gives a weight W the variance W times this. 0 if there is
 * no telling. */
double counts_quantum(const struct profile *profile);
