/* Unwinds samples on several threads, and gives them back in the order in which they came. Part of
 * the pipeline; all functions are for its thread, which unwinds too when it has nothing else to do.
 */
#pragma once

#include "record/model/stack_builder.h"

struct unwind_job {
	struct event event; /* what it points to is borrowed until the job is given back */
	struct layout *layout;
	uint32_t thread;
};

/* `stack` is as stack_builder_walk() gives it. */
typedef void unwind_job_taker(void *context, const struct unwind_job *job,
			      struct recording_stack stack, struct stack_hole hole);

struct unwind_pool;

/* Borrows the recording and the pipeline's builder. NULL if there is only one processor. */
struct unwind_pool *unwind_pool_new(struct recording *recording, struct stack_builder *builder,
				    unwind_job_taker *take, void *context);
/* Accepts NULL, as do the last two. */
void unwind_pool_free(struct unwind_pool *pool);

/* May give back earlier jobs. */
void unwind_pool_add(struct unwind_pool *pool, const struct unwind_job *job);
/* Gives back all jobs. */
void unwind_pool_settle(struct unwind_pool *pool);
/* While it is settled: the module is about to be freed. */
void unwind_pool_forget(struct unwind_pool *pool, const struct module *module);
