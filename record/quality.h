/* How far a finished recording can be trusted: what is lost, cut or unnamed, the module at fault
 * and the fix. */
#pragma once

#include "record/recording.h"

/* Percentages of the recording's weight; `lost` is of its samples. */
struct quality {
	double lost, truncated, unnamed, blocked;
};

struct quality quality_shares(const struct recording *recording);
/* Calls `visit` with the recording's own notes, and then with one for each fault of some size. */
void quality_notes(const struct recording *recording,
		   void (*visit)(void *context, const char *note), void *context);
