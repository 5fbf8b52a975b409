/* All that is particular to tokio: the names of its types and functions, and the bits of a task's
 * state. Every offset comes from the program's own debug info. One thread at a time. */
#pragma once

#include "record/sources/async/rust_types.h"
#include "record/sources/async/target_memory.h"

/* Whether tokio was compiled into this file, with debug info or without. */
bool tokio_is_in(struct span file);

/* What a function on a thread's stack tells, by its name without generics. */
enum tokio_role {
	TOKIO_OTHER,
	TOKIO_POLLS_TASK,
	TOKIO_BLOCKS_ON,
	TOKIO_PARKS,	 /* it has nothing to poll */
	TOKIO_MAY_BLOCK, /* what lies within holds up no other task */
	TOKIO_SCHEDULES, /* what lies within is a worker's own time, until it polls a task */
};

enum tokio_role tokio_role_of(struct span function);
/* Futures of the runtime's own that deserve no frame. */
bool tokio_is_wrapper(struct span label);
/* Whether a field only limits the wait for the future beside it, as a timeout's timer does. */
bool tokio_is_deadline(const struct rust_type *future, const struct rust_field *field);

/* The layouts in one program. NULL if its debug info has no types. Borrows both. */
struct tokio *tokio_new(struct rust_index *index, struct rust_types *types);
void tokio_free(struct tokio *tokio);

/* A scheduler in a process, with its own list of tasks. */
struct tokio_runtime {
	const struct tokio_scheduler *layout;
	uint64_t address;
	uint64_t bias; /* from the program's addresses to runtime ones */
};

/* Fills in the layout, if `address` is that of a scheduler with at least one task. */
bool tokio_recognise(struct tokio *tokio, struct target_memory *memory,
		     struct tokio_runtime *runtime);

enum task_state {
	TASK_RUNNING,
	TASK_READY, /* woken, and not yet polled */
	TASK_SUSPENDED,
};

struct tokio_visitor {
	/* `future` has the address as its offset. */
	void (*visit)(void *context, enum task_state state, struct rust_part future);
	void *context;
};

/* Visits each unfinished task. False if a list changed too fast to be followed to its end. */
bool tokio_visit_tasks(struct tokio *tokio, struct target_memory *memory,
		       const struct tokio_runtime *runtime, struct tokio_visitor visitor);
