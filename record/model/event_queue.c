#include "record/model/event_queue.h"

#include "core/base/memory.h"

#include <pthread.h>

#define BLOCK_BYTES (512u << 10)
#define MAX_SPARE_BLOCKS 32

/* Events are packed one after another into blocks. A block is used again once all are gone. */
struct block {
	struct block *next_spare;
	size_t size, used;
	size_t waiting;
	_Alignas(struct event) char bytes[];
};

struct entry {
	uint64_t time_ns;
	uint64_t arrival;
	struct event *event;
	struct block *block;
	size_t size;
};

struct event_queue {
	pthread_mutex_t lock;
	ARRAY(struct entry) arrived;
	uint64_t arrival_count;
	struct block *filling, *spare;
	size_t spare_count;
	size_t bytes;

	/* Belongs to the thread that delivers, which therefore works without the lock. */
	ARRAY(struct entry) sorted;
	size_t lent_count;
};

struct event_queue *event_queue_new(void)
{
	struct event_queue *queue = mem_zalloc(1, sizeof *queue);
	pthread_mutex_init(&queue->lock, NULL);
	return queue;
}

static void ignore(void *context, const struct event *event)
{
	(void)context;
	(void)event;
}

void event_queue_free(struct event_queue *queue)
{
	if (!queue)
		return;
	event_queue_deliver(queue, UINT64_MAX, (struct event_sink){ignore, NULL});
	free(queue->filling);
	for (struct block *next; queue->spare; queue->spare = next) {
		next = queue->spare->next_spare;
		free(queue->spare);
	}
	free(queue->arrived.items);
	free(queue->sorted.items);
	pthread_mutex_destroy(&queue->lock);
	free(queue);
}

static void retire(struct event_queue *queue, struct block *block)
{
	if (block->size != BLOCK_BYTES || queue->spare_count == MAX_SPARE_BLOCKS) {
		free(block);
		return;
	}
	block->next_spare = queue->spare;
	queue->spare = block;
	queue->spare_count++;
}

static struct block *block_with_room(struct event_queue *queue, size_t size)
{
	struct block *block = queue->filling;
	if (block && block->size - block->used >= size)
		return block;
	if (block && !block->waiting)
		retire(queue, block);
	if (queue->spare && size <= BLOCK_BYTES) {
		block = queue->spare;
		queue->spare = block->next_spare;
		queue->spare_count--;
	} else {
		size = size > BLOCK_BYTES ? size : BLOCK_BYTES;
		block = mem_alloc(1, sizeof *block + size);
		block->size = size;
	}
	block->used = block->waiting = 0;
	return queue->filling = block;
}

static void add(struct event_queue *queue, const struct event *event, bool borrowed)
{
	size_t size = borrowed ? sizeof *event : event_packed_size(event);
	pthread_mutex_lock(&queue->lock);
	struct block *block = block_with_room(queue, size);
	void *room = block->bytes + block->used;
	struct event *copy = borrowed ? memcpy(room, event, size) : event_pack(event, room);
	struct entry entry = {event->time_ns, queue->arrival_count++, copy, block, size};
	ARRAY_PUSH(&queue->arrived, entry);
	block->used += size;
	block->waiting++;
	queue->bytes += size;
	pthread_mutex_unlock(&queue->lock);
}

void event_queue_add(struct event_queue *queue, const struct event *event)
{
	add(queue, event, false);
}

void event_queue_add_borrowed(struct event_queue *queue, const struct event *event)
{
	add(queue, event, true);
}

static void take(void *queue, const struct event *event)
{
	event_queue_add(queue, event);
}

struct event_sink event_queue_sink(struct event_queue *queue)
{
	return (struct event_sink){take, queue};
}

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;
	if (a->time_ns != b->time_ns)
		return a->time_ns < b->time_ns ? -1 : 1;
	return a->arrival < b->arrival ? -1 : a->arrival > b->arrival;
}

void event_queue_lend(struct event_queue *queue, uint64_t until_ns, struct event_sink sink)
{
	pthread_mutex_lock(&queue->lock);
	size_t fresh = queue->arrived.count;
	for (size_t i = 0; i < fresh; i++)
		ARRAY_PUSH(&queue->sorted, queue->arrived.items[i]);
	queue->arrived.count = 0;
	pthread_mutex_unlock(&queue->lock);

	struct entry *entries = queue->sorted.items;
	if (fresh)
		mem_sort(entries, queue->sorted.count, sizeof *entries, compare_entries);
	while (queue->lent_count < queue->sorted.count &&
	       entries[queue->lent_count].time_ns <= until_ns)
		event_emit(sink, entries[queue->lent_count++].event);
}

void event_queue_reclaim(struct event_queue *queue)
{
	struct entry *entries = queue->sorted.items;
	size_t done = queue->lent_count;
	queue->lent_count = 0;
	if (!done)
		return;

	pthread_mutex_lock(&queue->lock);
	for (size_t i = 0; i < done; i++) {
		struct block *block = entries[i].block;
		queue->bytes -= entries[i].size;
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freed with its last entry only. */
		if (--block->waiting == 0 && block != queue->filling)
			retire(queue, block);
	}
	pthread_mutex_unlock(&queue->lock);
	queue->sorted.count -= done;
	memmove(entries, entries + done, queue->sorted.count * sizeof *entries);
}

void event_queue_deliver(struct event_queue *queue, uint64_t until_ns, struct event_sink sink)
{
	event_queue_lend(queue, until_ns, sink);
	event_queue_reclaim(queue);
}

size_t event_queue_bytes(struct event_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	size_t bytes = queue->bytes;
	pthread_mutex_unlock(&queue->lock);
	return bytes;
}
