#include "collapse/analysis/waits.h"

/* An idle thread may still have started and stopped. */
#define MOST_RUNNING_SHARE 0.001
#define LEAST_SHARE_OF_ONE_WAIT 0.95

struct thread_time {
	uint32_t tid;
	double total, running, longest_wait;
};

struct tally {
	struct intmap thread_index, wait_index;
	ARRAY(struct thread_time) threads;
	ARRAY(double) waits; /* of one thread in one stack */
};

bool waits_at(const struct profile *profile, node_id node)
{
	return node != PROFILE_ROOT &&
	       profile_frame(profile, profile->nodes.items[node].name).origin == ORIGIN_BLOCKED;
}

static uint32_t tid_of(const struct profile *profile, const struct cell *cell)
{
	return cell->labels == LABELS_NONE ? 0 : profile->labels.items[cell->labels].tid;
}

static void count_cell(struct tally *tally, const struct profile *profile, const struct cell *cell)
{
	uint32_t tid = tid_of(profile, cell), index = intmap_get(&tally->thread_index, tid);
	if (index >= tally->threads.count) {
		index = (uint32_t)tally->threads.count;
		intmap_put(&tally->thread_index, tid, index);
		ARRAY_PUSH(&tally->threads, (struct thread_time){tid});
	}
	struct thread_time *thread = &tally->threads.items[index];
	double weight = weight_to_double(cell->weight);
	thread->total += weight;
	if (!waits_at(profile, cell->node)) {
		thread->running += weight;
		return;
	}
	uint64_t key = (uint64_t)index << 32 | cell->node;
	uint32_t wait = intmap_get(&tally->wait_index, key);
	if (wait == INTMAP_NONE) {
		wait = (uint32_t)tally->waits.count;
		intmap_put(&tally->wait_index, key, wait);
		ARRAY_PUSH(&tally->waits, 0.0);
	}
	tally->waits.items[wait] += weight;
	if (tally->waits.items[wait] > thread->longest_wait)
		thread->longest_wait = tally->waits.items[wait];
}

static bool is_idle(const struct thread_time *thread)
{
	return thread->tid && thread->running <= MOST_RUNNING_SHARE * thread->total &&
	       thread->longest_wait >= LEAST_SHARE_OF_ONE_WAIT * thread->total;
}

static int compare_ids(const void *left, const void *right)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	return (a > b) - (a < b);
}

static void find_idle_threads(struct waits *waits, const struct profile *profile)
{
	const struct cell *cells = profile->buckets.cells.items;
	struct tally tally = {0};
	for (size_t i = 0; i < profile->buckets.cells.count; i++)
		count_cell(&tally, profile, &cells[i]);
	for (size_t i = 0; i < tally.threads.count; i++)
		if (is_idle(&tally.threads.items[i]))
			ARRAY_PUSH(&waits->idle_threads, tally.threads.items[i].tid);
	if (waits->idle_threads.count == tally.threads.count)
		waits->idle_threads.count = 0;
	mem_sort(waits->idle_threads.items, waits->idle_threads.count, sizeof(uint32_t),
		 compare_ids);

	if (waits->idle_threads.count)
		waits->idle = mem_zalloc(profile->nodes.count, sizeof *waits->idle);
	for (size_t i = 0; waits->idle && i < profile->buckets.cells.count; i++) {
		uint32_t index = intmap_get(&tally.thread_index, tid_of(profile, &cells[i]));
		if (is_idle(&tally.threads.items[index]))
			waits->idle[cells[i].node] += weight_to_double(cells[i].weight);
	}
	intmap_release(&tally.thread_index);
	intmap_release(&tally.wait_index);
	free(tally.threads.items);
	free(tally.waits.items);
}

void waits_init(struct waits *waits, const struct profile *profile)
{
	*waits = (struct waits){
		.measured = span_is(span_of(profile->event), "wall") && !profile->differential,
	};
	if (!waits->measured)
		return;
	for (node_id node = 1; node < profile->nodes.count; node++)
		if (waits_at(profile, node))
			waits->total += weight_to_double(profile->nodes.items[node].self);
	find_idle_threads(waits, profile);
}

void waits_drop_idle(const struct waits *waits, struct profile *profile)
{
	for (size_t i = 0; waits->idle_threads.count && i < profile->buckets.cells.count; i++) {
		struct cell *cell = &profile->buckets.cells.items[i];
		uint32_t tid = tid_of(profile, cell);
		if (!bsearch(&tid, waits->idle_threads.items, waits->idle_threads.count, sizeof tid,
			     compare_ids))
			continue;
		struct weight *self = &profile->nodes.items[cell->node].self;
		*self = weight_subtract(*self, cell->weight);
		cell->weight = weight_of(0);
	}
}

void waits_release(struct waits *waits)
{
	free(waits->idle_threads.items);
	free(waits->idle);
}
