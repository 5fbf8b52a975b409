/* Notices memory that --heap cannot see, and says why, so that a small graph is not mistaken for a
 * small program. */
#pragma once

#include "record/sources/heap/heap_ledger.h"

/* Each adds a note to the recording, if there is cause. */

/* From the text of a process's status file, at its exit or at a snapshot. */
void heap_advise_on_process(struct recording *recording, const struct heap_account *account,
			    struct span status);
void heap_advise_own_malloc(struct recording *recording, const char *program_path);
/* Once the recording has its final samples. */
void heap_advise_on_result(struct recording *recording, const struct heap_ledger *ledger);

/* Whether the process runs a program that does not have our library. It may be about to. */
bool heap_library_is_absent(pid_t pid);

#define HEAP_ABSENT_ADVICE                                                                       \
	"--heap works by preloading a library, and this program did not load it. It may be a "   \
	"static binary, as those for musl and most Go programs are, or be setuid or 32-bit, or " \
	"be "                                                                                    \
	"started with a cleared environment. Link it dynamically to see its allocations."
