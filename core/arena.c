#include "core/arena.h"

#include "core/memory.h"

#include <sys/mman.h>

#define SMALLEST_BLOCK 4096u
#define LARGEST_SHARED_ITEM (128u << 10)
/* An arena that has grown takes whole huge pages: one page fault instead of 512. */
#define HUGE_PAGE (2u << 20)
#define GROWN_BYTES (3u << 19)

struct arena_block {
	struct arena_block *previous;
	uint64_t data[];
};

static void *add_block(struct arena *arena, struct arena_block *block, size_t size)
{
	block->previous = arena->blocks;
	arena->blocks = block;
	arena->total += size;
	return block->data;
}

static void *add_plain_block(struct arena *arena, size_t size)
{
	if (size > SIZE_MAX / 2)
		mem_exhausted();
	return add_block(arena, mem_alloc(sizeof(struct arena_block) + size, 1), size);
}

static void make_room(struct arena *arena, size_t size)
{
	void *page = arena->total < GROWN_BYTES ? NULL : aligned_alloc(HUGE_PAGE, HUGE_PAGE);
	if (page) {
		madvise(page, HUGE_PAGE, MADV_HUGEPAGE);
		arena->left = HUGE_PAGE - sizeof(struct arena_block);
		arena->next = add_block(arena, page, arena->left);
	} else {
		arena->left = size + arena->total / 4 + SMALLEST_BLOCK;
		arena->next = add_plain_block(arena, arena->left);
	}
}

void *arena_alloc(struct arena *arena, size_t size)
{
	if (size > LARGEST_SHARED_ITEM)
		return add_plain_block(arena, size);
	size = (size + 7) & ~(size_t)7;
	if (size > arena->left || !arena->next)
		make_room(arena, size);
	void *memory = arena->next;
	arena->next += size;
	arena->left -= size;
	return memory;
}

struct span arena_copy(struct arena *arena, struct span text)
{
	char *copy = arena_alloc(arena, text.len + 1);
	if (text.len)
		memcpy(copy, text.ptr, text.len);
	copy[text.len] = '\0';
	return (struct span){copy, text.len};
}

void arena_release(struct arena *arena)
{
	while (arena->blocks) {
		struct arena_block *block = arena->blocks;
		arena->blocks = block->previous;
		free(block);
	}
	*arena = (struct arena){0};
}
