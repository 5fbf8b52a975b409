/* How far a finished recording can be trusted: what is lost, cut or unnamed, the module at fault
 * and the fix. */
#pragma once

#include "record/model/recording.h"

/* Percentages of the recording's weight; `lost` is of its samples. */
struct quality {
	double lost, truncated, unnamed, blocked;
};

struct quality quality_shares(const struct recording *recording);
/* Calls `visit` with the recording's own notes, and then with one for each fault of some size. */
void quality_notes(const struct recording *recording,
		   void (*visit)(void *context, const char *note), void *context);
/* The same, without those that whoever reads the stacks from a file can work out again. */
void quality_notes_to_save(const struct recording *recording,
			   void (*visit)(void *context, const char *note), void *context);
/* False, with the likely reason, if the recording is empty. */
bool record_has_samples(const struct recording *recording, struct error *err);
