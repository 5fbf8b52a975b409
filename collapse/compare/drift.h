/* Allows for a machine whose speed differs from run to run, or between the two sides.
 *
 * The functions that moved together are taken as unchanged, and as the measure of that speed. A
 * large move of everything, or one that rests on a single function, is left to the program. */
#pragma once

#include "core/profile/profile.h"

/* Sets the drift and the paces of the profile's comparison, if there is reason to. */
void drift_estimate(struct profile *profile);
/* Sets the paces to the runs' totals, so that shares are compared. */
void drift_follow_totals(struct profile *profile);
