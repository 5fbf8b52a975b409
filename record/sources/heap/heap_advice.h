/* Notices memory that --heap cannot see, and says why, so that a small graph is not mistaken for a
 * small program. Each function adds a note to the recording, if there is cause. */
#pragma once

#include "record/sources/heap/graft.h"
#include "record/sources/heap/heap_ledger.h"

/* From the text of a process's status file: the most memory of its own that it has had. */
uint64_t heap_resident_bytes(struct span status);
/* At its exit or at a snapshot. `earlier_bytes` is the same from before it was followed. */
void heap_advise_on_process(struct recording *recording, const struct heap_account *account,
			    struct span status, uint64_t earlier_bytes);

/* An empty `function` stands for all those of the binary. */
void heap_advise_unhooked(struct recording *recording, struct span function, struct span path);
void heap_advise_rust_allocator(struct recording *recording);
void heap_advise_on_graft(struct recording *recording, const struct graft *graft);

enum heap_mappings_age {
	HEAP_MAPPINGS_PRELOADED, /* the first of a process that hooked itself */
	HEAP_MAPPINGS_ENTERED,	 /* the first of one that we entered */
	HEAP_MAPPINGS_LATER,
};

/* From the text of a maps file. `seen` holds the files that have been looked at. */
void heap_advise_on_mappings(struct recording *recording, struct intmap *seen, pid_t pid,
			     struct span maps, enum heap_mappings_age age);
/* Once the recording has its final samples. */
void heap_advise_on_result(struct recording *recording, const struct heap_ledger *ledger);
