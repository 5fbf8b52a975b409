/* The heap's source has to unwind a block while the block is there, and so does that in the
 * privileged part. This turns its stacks back into events, for the caller to name. */
#pragma once

#include "record/model/recording.h"

/* The period must have kept its layouts. Each sample comes after what explains it. */
void relay_period(const struct recording *period, struct event_sink sink);
