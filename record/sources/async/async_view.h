/* --async: turns periods of threads' time, running and blocked, into periods of tasks' time. It
 * goes with any source that records as --wall does, and is called as a source is. */
#pragma once

#include "core/base/intmap.h"
#include "record/sources/source.h"

/* Borrows the context. NULL if the command is known to lack the debug info. */
struct async_view *async_view_open(const struct source_context *context, struct error *err);
bool async_view_attach(struct async_view *view, struct error *err);
/* Frees the period, and gives the one to hand on in its place. */
struct recording *async_view_of(struct async_view *view, struct recording *period);
/* Call it before the last period is cut. False if no program with tokio could be read. */
bool async_view_finish(struct async_view *view, struct error *err);
void async_view_close(struct async_view *view);

/* For --wall: adds a note to `open` if a period has samples of tokio. `searched` starts empty, and
 * keeps each module from being searched twice. */
void async_view_suggest(struct recording *open, const struct recording *period,
			struct intmap *searched);
