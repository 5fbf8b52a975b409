/* Memory for things that live and die together. Nothing moves. One thread at a time. */
#pragma once

#include "core/base/span.h"

/* All zeros is empty. */
struct arena {
	struct arena_block *blocks;
	char *next;
	size_t left;
	size_t total;
};

/* Not cleared; aligned to 8 bytes. */
void *arena_alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull));
/* The copy is followed by a NUL, so its `ptr` is also a C string. */
struct span arena_copy(struct arena *arena, struct span text);
/* Frees everything and leaves the arena empty and usable. */
void arena_release(struct arena *arena);
