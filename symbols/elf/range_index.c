#include "symbols/elf/range_index.h"

#include "core/base/memory.h"

#include <stdbool.h>

#define DIGIT_BITS 8
#define DIGIT_COUNT (1u << DIGIT_BITS)

void range_index_add(struct range_index *index, uint64_t start, uint64_t end, size_t value)
{
	ARRAY_PUSH(index, (struct range){.start = start, .end = end, .value = value});
}

static void sort_by_digit(const struct range *from, struct range *to, size_t count, unsigned shift)
{
	size_t next[DIGIT_COUNT] = {0};
	for (size_t i = 0; i < count; i++)
		next[(from[i].start >> shift) % DIGIT_COUNT]++;
	for (size_t digit = 0, total = 0; digit < DIGIT_COUNT; digit++) {
		size_t here = next[digit];
		next[digit] = total;
		total += here;
	}
	for (size_t i = 0; i < count; i++)
		to[next[(from[i].start >> shift) % DIGIT_COUNT]++] = from[i];
}

/* A module's addresses differ in their low three or four bytes only, so this takes few passes. */
static void radix_sort(struct range_index *index, uint64_t varying_bits)
{
	struct range *spare = mem_alloc(index->count, sizeof *spare);
	for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
		if ((varying_bits >> shift) % DIGIT_COUNT == 0)
			continue;
		struct range *unsorted = index->items;
		sort_by_digit(unsorted, spare, index->count, shift);
		index->items = spare;
		spare = unsorted;
	}
	index->capacity = index->count;
	free(spare);
}

void range_index_sort(struct range_index *index)
{
	uint64_t varying_bits = 0, reach = 0;
	bool sorted = true;
	for (size_t i = 1; i < index->count; i++) {
		varying_bits |= index->items[i].start ^ index->items[0].start;
		sorted &= index->items[i - 1].start <= index->items[i].start;
	}
	if (!sorted)
		radix_sort(index, varying_bits);
	for (size_t i = 0; i < index->count; i++) {
		reach = index->items[i].end > reach ? index->items[i].end : reach;
		index->items[i].reach = reach;
	}
}

void range_index_drop_repeats(struct range_index *index)
{
	struct range *items = index->items;
	size_t kept = 0;
	for (size_t i = 0; i < index->count; i++)
		if (!kept || items[i].start != items[kept - 1].start ||
		    items[i].end != items[kept - 1].end)
			items[kept++] = items[i];
	index->count = kept;
}

static const struct range *find_before(const struct range_index *index, size_t at, uint64_t addr)
{
	while (at-- && index->items[at].reach > addr)
		if (index->items[at].end > addr)
			return &index->items[at];
	return NULL;
}

size_t range_index_count_started(const struct range_index *index, uint64_t addr)
{
	return SORTED_COUNT(i, index->count, index->items[i].start <= addr);
}

const struct range *range_index_find(const struct range_index *index, uint64_t addr)
{
	return find_before(index, range_index_count_started(index, addr), addr);
}

const struct range *range_index_next(const struct range_index *index, const struct range *found,
				     uint64_t addr)
{
	return find_before(index, found - index->items, addr);
}
