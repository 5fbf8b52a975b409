/* Puts the heap runtime into a process that has not preloaded it, and takes it out of use again.
 *
 * All threads stand still meanwhile, and none of the program's code is run, so no lock of its can
 * matter. The process is sound after each step, should we be killed. Hooks that are left behind
 * then only pass calls on, and the next recorder takes them over. */
#pragma once

#include "record/runtime/channel.h"
#include "record/sources/heap/live_hooks.h"
#include "record/sources/inject/library_copy.h"

/* The name of the channel in such a process, by which its runtime is found again. */
#define GRAFT_FILE_NAME CHANNEL_FILE_NAME "-heap"

/* Fill in the first part, and leave the rest as zeros. */
struct graft {
	pid_t pid;
	bool is_our_child;
	bool after_exec; /* as in struct standstill_request */
	const struct library_copy *runtime;
	const struct symbol_options *symbols;
	/* Takes over an empty memory file, and makes a channel of it. Runs on another thread. */
	bool (*listen)(void *context, int fd, struct error *err);
	void *context;

	/* Results. */
	struct allocator_survey survey;
	live_hooks_gaps gaps;
};

/* Errors continue "cannot ...: ". */
bool graft_run(struct graft *graft, struct error *err);
/* Instead, with `after_exec`. Finish the job with standstill_finish(). */
struct standstill_job *graft_start(struct graft *graft);
void graft_release(struct graft *graft);

enum graft_parting {
	GRAFT_REMOVED,
	GRAFT_ABSENT, /* there were no hooks, or they are another recorder's */
	GRAFT_STAYS,
};

/* Restores the program's code and gives back the memory, once the channel is closed. */
enum graft_parting graft_remove(pid_t pid, const struct library_copy *runtime, struct error *err);
/* The inode of a channel that is mapped in this way, from the text of a maps file, which is
 * used up so far; 0 if there is none. */
uint64_t graft_next_channel(struct span *maps);
