/* Follows the sampled blocks of all processes, and knows how many bytes each stack holds now, held
 * at the peak, and left behind in processes that have ended.
 *
 * Most blocks are gone within moments, and their stacks are never needed. So a block is entered
 * with its sample, and unwound only if it is still there at the next heap_ledger_settle(). */
#pragma once

#include "core/base/intmap.h"
#include "record/model/options.h"
#include "record/model/recording.h"
#include "record/runtime/heap/heap_channel.h"

/* One process's blocks. All zeros is empty. */
struct heap_account {
	uint64_t bytes, most_bytes;
	bool ended;

	/* Private. */
	struct intmap blocks;
};

struct heap_ledger;

/* `unwind` gives an index into the recording's stacks. */
typedef uint32_t heap_unwinder(void *context, const struct heap_allocation *allocation);

struct heap_ledger *heap_ledger_new(struct recording *recording, heap_unwinder *unwind,
				    void *context);
void heap_ledger_free(struct heap_ledger *ledger);

/* Borrows the allocation until the next heap_ledger_settle(). */
void heap_ledger_add(struct heap_ledger *ledger, struct heap_account *account,
		     const struct heap_allocation *allocation);
/* Ignores a block that it does not know, such as one inherited through fork(). */
void heap_ledger_remove(struct heap_ledger *ledger, struct heap_account *account, uint64_t address);
/* Knows the block by another address from now on. */
void heap_ledger_rename(struct heap_ledger *ledger, struct heap_account *account, uint64_t address,
			uint64_t new_address);
void heap_ledger_settle(struct heap_ledger *ledger);

/* The process exits: its blocks are left behind, unless they are yet removed. */
void heap_ledger_end(struct heap_ledger *ledger, struct heap_account *account);
/* Leaves the account empty. Unless it had ended, its blocks vanish, as they do in an exec. */
void heap_ledger_close(struct heap_ledger *ledger, struct heap_account *account);

/* Of the processes that ran at one time; with HEAP_TOTAL, all that was allocated. */
uint64_t heap_ledger_peak_bytes(const struct heap_ledger *ledger);
/* The estimate of all that was allocated. */
uint64_t heap_ledger_total_bytes(const struct heap_ledger *ledger);
/* How many sampled blocks of each site are live. */
const uint32_t *heap_ledger_site_blocks(const struct heap_ledger *ledger);

/* Makes the recording's samples those of its options' view. What ended processes left behind is
 * part of the live view only if `with_ended` is set. */
void heap_ledger_fill(struct heap_ledger *ledger, bool with_ended);
