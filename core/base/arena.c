#include "core/base/arena.h"

#include "core/base/memory.h"

#define SMALLEST_BLOCK 4096u
#define LARGEST_BLOCK (1u << 20)

struct arena_block {
	struct arena_block *previous;
	uint64_t data[];
};

static void *add_block(struct arena *arena, size_t size)
{
	if (size > SIZE_MAX / 2)
		mem_exhausted();
	struct arena_block *block = mem_alloc(sizeof *block + size, 1);
	block->previous = arena->blocks;
	arena->blocks = block;
	arena->total += size;
	return block->data;
}

void *arena_alloc(struct arena *arena, size_t size)
{
	if (size > LARGEST_BLOCK / 8)
		return add_block(arena, size);
	size = (size + 7) & ~(size_t)7;
	if (size > arena->left || !arena->next) {
		size_t growth = arena->total / 2 + SMALLEST_BLOCK;
		arena->left = size + (growth < LARGEST_BLOCK ? growth : LARGEST_BLOCK);
		arena->next = add_block(arena, arena->left);
	}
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
