#include "record/model/unwind_pool.h"

#include "core/base/self.h"
#include "record/model/worker.h"

/* Each has its own copy of the unwind rules, and one thread still has to file all the stacks. */
#define MAX_HELPERS 7
#define BATCH_JOBS 64
#define BATCH_COUNT 32

struct outcome {
	struct recording_stack stack;
	struct stack_hole hole;
	size_t address_count;
};

struct batch {
	struct unwind_job jobs[BATCH_JOBS];
	struct outcome outcomes[BATCH_JOBS];
	size_t count;
	ARRAY(struct recording_address) addresses; /* of all jobs, one after another */
	bool is_done;
};

struct helper {
	struct unwind_pool *pool;
	struct stack_builder *builder;
	struct worker worker;
};

struct unwind_pool {
	struct stack_builder *builder;
	unwind_job_taker *take;
	void *context;
	struct helper helpers[MAX_HELPERS];
	size_t helper_count;

	/* A ring. Batches are numbered without end: first those that are given back, then those
	 * that someone has begun, then those that are full, and then the one being filled. */
	struct batch batches[BATCH_COUNT];
	size_t given_count;
	pthread_mutex_t lock; /* guards what follows, and each `is_done` */
	size_t begun_count, full_count;
	pthread_cond_t has_work, has_result;
	bool closing;
};

static void unwind_batch(struct stack_builder *builder, struct batch *batch)
{
	batch->addresses.count = 0;
	for (size_t i = 0; i < batch->count; i++) {
		const struct unwind_job *job = &batch->jobs[i];
		struct process process = {job->event.pid, .layout = job->layout};
		struct stack_addresses found;
		struct recording_stack stack =
			stack_builder_unwind(builder, &process, &job->event, &found);
		batch->outcomes[i] =
			(struct outcome){stack, stack_builder_hole(builder), found.count};
		ARRAY_RESERVE(&batch->addresses, batch->addresses.count + found.count);
		if (found.count)
			memcpy(batch->addresses.items + batch->addresses.count, found.items,
			       found.count * sizeof *found.items);
		batch->addresses.count += found.count;
	}
}

/* Called with the lock, which it lets go of meanwhile. False if no batch waits. */
static bool work(struct unwind_pool *pool, struct stack_builder *builder)
{
	if (pool->begun_count == pool->full_count)
		return false;
	struct batch *batch = &pool->batches[pool->begun_count++ % BATCH_COUNT];
	pthread_mutex_unlock(&pool->lock);
	unwind_batch(builder, batch);
	pthread_mutex_lock(&pool->lock);
	batch->is_done = true;
	pthread_cond_signal(&pool->has_result);
	return true;
}

static void help(void *context)
{
	struct helper *helper = context;
	struct unwind_pool *pool = helper->pool;
	pthread_mutex_lock(&pool->lock);
	while (!pool->closing)
		if (!work(pool, helper->builder))
			pthread_cond_wait(&pool->has_work, &pool->lock);
	pthread_mutex_unlock(&pool->lock);
}

struct unwind_pool *unwind_pool_new(struct recording *recording, struct stack_builder *builder,
				    unwind_job_taker *take, void *context)
{
	size_t wanted = self_processor_count() - 1;
	if (!wanted)
		return NULL;
	struct unwind_pool *pool = mem_zalloc(1, sizeof *pool);
	pool->builder = builder;
	pool->take = take;
	pool->context = context;
	pthread_mutex_init(&pool->lock, NULL);
	pthread_cond_init(&pool->has_work, NULL);
	pthread_cond_init(&pool->has_result, NULL);
	for (; pool->helper_count < wanted && pool->helper_count < MAX_HELPERS;
	     pool->helper_count++) {
		struct helper *helper = &pool->helpers[pool->helper_count];
		*helper = (struct helper){pool, stack_builder_new(recording)};
		if (!worker_start(&helper->worker, "unwind", help, helper, &(struct error){0})) {
			stack_builder_free(helper->builder);
			break;
		}
	}
	return pool;
}

static void give_back(struct unwind_pool *pool, struct batch *batch)
{
	struct stack_addresses addresses = {batch->addresses.items, 0};
	for (size_t i = 0; i < batch->count; i++) {
		struct outcome *outcome = &batch->outcomes[i];
		addresses = (struct stack_addresses){addresses.items + addresses.count,
						     outcome->address_count};
		outcome->stack.leaf = stack_builder_file(pool->builder, addresses);
		pool->take(pool->context, &batch->jobs[i], outcome->stack, outcome->hole);
		layout_unref(batch->jobs[i].layout);
	}
	batch->count = 0;
}

/* Hands on the batch that is being filled, and gives back what is done, until at most `most` are
 * left. */
static void advance(struct unwind_pool *pool, size_t most)
{
	pthread_mutex_lock(&pool->lock);
	if (pool->batches[pool->full_count % BATCH_COUNT].count) {
		pool->full_count++;
		pthread_cond_signal(&pool->has_work);
	}
	while (pool->given_count < pool->full_count) {
		struct batch *oldest = &pool->batches[pool->given_count % BATCH_COUNT];
		if (oldest->is_done) {
			oldest->is_done = false;
			pool->given_count++;
			pthread_mutex_unlock(&pool->lock);
			give_back(pool, oldest);
			pthread_mutex_lock(&pool->lock);
		} else if (pool->full_count - pool->given_count <= most) {
			break;
		} else if (!work(pool, pool->builder)) {
			pthread_cond_wait(&pool->has_result, &pool->lock);
		}
	}
	pthread_mutex_unlock(&pool->lock);
}

void unwind_pool_add(struct unwind_pool *pool, const struct unwind_job *job)
{
	struct batch *batch = &pool->batches[pool->full_count % BATCH_COUNT];
	batch->jobs[batch->count++] = *job;
	layout_ref(job->layout);
	if (batch->count == BATCH_JOBS)
		advance(pool, 3 * pool->helper_count + 1);
}

void unwind_pool_settle(struct unwind_pool *pool)
{
	if (pool)
		advance(pool, 0);
}

void unwind_pool_forget(struct unwind_pool *pool, const struct module *module)
{
	for (size_t i = 0; pool && i < pool->helper_count; i++)
		stack_builder_forget(pool->helpers[i].builder, module);
}

void unwind_pool_free(struct unwind_pool *pool)
{
	if (!pool)
		return;
	unwind_pool_settle(pool);
	pthread_mutex_lock(&pool->lock);
	pool->closing = true;
	pthread_cond_broadcast(&pool->has_work);
	pthread_mutex_unlock(&pool->lock);
	for (size_t i = 0; i < pool->helper_count; i++) {
		worker_join(&pool->helpers[i].worker);
		stack_builder_free(pool->helpers[i].builder);
	}
	for (size_t i = 0; i < BATCH_COUNT; i++)
		free(pool->batches[i].addresses.items);
	pthread_cond_destroy(&pool->has_work);
	pthread_cond_destroy(&pool->has_result);
	pthread_mutex_destroy(&pool->lock);
	free(pool);
}
