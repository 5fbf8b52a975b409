/* Stands between a whole machine's events and the pipeline, and tells that of a process only when
 * it first matters. Most of a machine's processes sleep, and so cost nothing. One thread at a time.
 */
#pragma once

#include "record/process/event.h"

struct census;

struct census *census_new(struct event_sink next);
void census_free(struct census *census);

/* Takes events in order of time. */
struct event_sink census_sink(struct census *census);
/* Call it now and then, with the time up to which events have come. It ends the processes that have
 * gone, even those whose exit was not seen. */
void census_tidy(struct census *census, uint64_t time_ns);
