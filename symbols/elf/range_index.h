/* Finds the address ranges that hold an address. Ranges may nest and overlap. Add them all, sort,
 * then look up; a sorted index may be read from any thread. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct range {
	uint64_t start, end;
	uint64_t reach; /* the highest `end` of this range and all before it */
	size_t value;
};

/* All zeros is empty. Release with free(index.items). */
struct range_index {
	struct range *items;
	size_t count;
	size_t capacity;
};

void range_index_add(struct range_index *index, uint64_t start, uint64_t end, size_t value);
/* By start; ranges with the same start stay in order. Call it again after any change. */
void range_index_sort(struct range_index *index);
/* Of sorted ranges that are equal, keeps the one that was added first. */
void range_index_drop_repeats(struct range_index *index);

/* How many ranges start at or before the address. */
size_t range_index_count_started(const struct range_index *index, uint64_t addr);
/* The last range that holds the address, which is the innermost if they nest; or NULL. */
const struct range *range_index_find(const struct range_index *index, uint64_t addr);
/* The one before `found` that holds it too; or NULL. */
const struct range *range_index_next(const struct range_index *index, const struct range *found,
				     uint64_t addr);
