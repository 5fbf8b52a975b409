/* A live recording is made in periods. The source adds to the open one; about once a second its
 * samples are cut off as a recording that stands alone, which any thread may take over, merge into
 * a longer one and free. */
#pragma once

#include "record/model/recording.h"

/* Copies stacks from one recording to another of the same catalogue, each part of them once. */
struct importer {
	struct recording *into;
	const struct recording *from;

	/* Private. Each gives the index in `into`, plus one, for an index in `from`. */
	uint32_t *addresses, *frames, *threads, *stacks;
	uint32_t *samples_of_thread;
	ARRAY(uint32_t) path;
};

struct importer importer_new(struct recording *into, const struct recording *from);
void importer_release(struct importer *importer);
/* RECORDING_NONE stays as it is. */
uint32_t importer_stack(struct importer *importer, uint32_t stack);

/* Moves what happened before `end_ns` to a new recording. The open period then numbers its stacks
 * anew: to keep one of the old, import it from the result. */
struct recording *period_cut(struct recording *open, uint64_t end_ns);
/* Moves all samples, and leaves the open period's stacks and their indexes as they are. */
struct recording *period_copy(struct recording *open, uint64_t end_ns);
/* Adds a period that follows, or if that `is_state`, puts it in the place of what there was. */
void period_merge(struct recording *into, const struct recording *period);
