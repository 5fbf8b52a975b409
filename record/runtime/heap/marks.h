/* Which live blocks were sampled: a bit for each 8 bytes of the address space, in tables that are
 * mapped as needed. free() asks about every block, so asking takes two loads and no lock. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MARKS_GRAIN_BITS 3
#define MARKS_TABLE_BITS 30 /* a table covers 1 GiB */
#define MARKS_TABLE_COUNT ((size_t)1 << (48 - MARKS_TABLE_BITS))
#define MARKS_TABLE_WORDS ((size_t)1 << (MARKS_TABLE_BITS - MARKS_GRAIN_BITS - 6))

typedef _Atomic uint64_t marks_word;

extern marks_word *_Atomic marks_tables[MARKS_TABLE_COUNT] __attribute__((visibility("hidden")));

/* Bits above the 48th are a pointer's tag. */
static inline marks_word *_Atomic *marks_table_of(const void *block)
{
	return &marks_tables[((uint64_t)(uintptr_t)block >> MARKS_TABLE_BITS) % MARKS_TABLE_COUNT];
}

static inline size_t marks_word_of(const void *block)
{
	return ((uintptr_t)block >> (MARKS_GRAIN_BITS + 6)) % MARKS_TABLE_WORDS;
}

static inline uint64_t marks_bit_of(const void *block)
{
	return UINT64_C(1) << ((uintptr_t)block >> MARKS_GRAIN_BITS) % 64;
}

static inline bool marks_has(const void *block)
{
	marks_word *table = atomic_load_explicit(marks_table_of(block), memory_order_relaxed);
	return __builtin_expect(table != NULL, 1) &&
	       atomic_load_explicit(&table[marks_word_of(block)], memory_order_relaxed) &
		       marks_bit_of(block);
}

/* False if there is no memory for the table. */
bool marks_add(const void *block);
/* The block must have a mark. */
void marks_remove(const void *block);
