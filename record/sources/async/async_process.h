/* One process that may run tokio: its runtimes, and what their tasks wait for just now. Nothing in
 * it is stopped. One thread at a time. */
#pragma once

#include "record/sources/async/block_on.h"
#include "symbols/catalogue.h"

/* How many tasks were at the end of a chain. */
struct task_count {
	uint32_t chain;
	bool is_ready;
	double tasks;
	/* Unless it is 0, this thread was running, and the future of its block_on() counts only if
	 * the thread was still in that call, and not polling it. */
	pid_t busy_tid;
};

/* What the processes share, and what looks at them add to. */
struct async_survey {
	struct catalogue *catalogue;
	struct async_programs *programs;
	struct block_on_finder *finder;
	struct await_chains chains;

	uint64_t look_count;
	uint64_t task_count, torn_count; /* over all looks */
	uint64_t list_count, broken_list_count;
	uint64_t block_on_count, hidden_block_on_count;
	const struct async_program *found, *without_types; /* the latest of each; or NULL */
	pid_t denied;					   /* likewise, or 0 */
};

struct async_process {
	pid_t pid;
	char name[16];
	ARRAY(struct task_count) counts; /* of the last look */

	/* Private. */
	struct async_survey *survey;
	struct async_program *program;
	struct address_space space;
	struct target_memory memory;
	struct future_walk walk;
	ARRAY(struct known_runtime) runtimes;
	ARRAY(struct block_on) threads;
	struct intmap count_of_chain;
	size_t visit_count; /* in this look */
};

/* Borrows the survey. */
struct async_process *async_process_new(struct async_survey *survey, pid_t pid);
void async_process_free(struct async_process *process);

/* Finds its program, runtimes and threads anew. It costs more than a look. True if the program is
 * new. */
bool async_process_refresh(struct async_process *process);
/* Replaces `counts`. Tasks that are being polled are left out: their threads' stacks show them. */
void async_process_look(struct async_process *process);
