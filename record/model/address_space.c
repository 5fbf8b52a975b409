#include "record/model/address_space.h"

/* The index of the first mapping that ends after the address. */
static size_t first_ending_after(const struct address_space *space, uint64_t runtime_addr)
{
	size_t low = 0, high = space->mappings.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (space->mappings.items[middle].end <= runtime_addr)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void address_space_map(struct address_space *space, struct mapping mapping)
{
	if (mapping.start >= mapping.end)
		return;
	size_t count = space->mappings.count;
	struct mapping *items = ARRAY_RESERVE(&space->mappings, count + 2);
	size_t first = first_ending_after(space, mapping.start), after = first;
	while (after < count && items[after].start < mapping.end)
		after++;

	/* Those from `first` up to `after` give way, but for what sticks out on either side. */
	struct mapping pieces[3];
	size_t piece_count = 0;
	if (first < after && items[first].start < mapping.start) {
		pieces[piece_count] = items[first];
		pieces[piece_count++].end = mapping.start;
	}
	pieces[piece_count++] = mapping;
	if (first < after && items[after - 1].end > mapping.end) {
		pieces[piece_count] = items[after - 1];
		pieces[piece_count++].start = mapping.end;
	}
	memmove(items + first + piece_count, items + after, (count - after) * sizeof *items);
	memcpy(items + first, pieces, piece_count * sizeof *items);
	space->mappings.count = first + piece_count + count - after;
}

void address_space_copy(struct address_space *into, const struct address_space *from)
{
	into->mappings.count = 0;
	for (size_t i = 0; i < from->mappings.count; i++)
		ARRAY_PUSH(&into->mappings, from->mappings.items[i]);
}

static bool holds(const struct address_space *space, size_t index, uint64_t runtime_addr)
{
	return index < space->mappings.count &&
	       space->mappings.items[index].start <= runtime_addr &&
	       runtime_addr < space->mappings.items[index].end;
}

bool address_space_locate(struct address_space *space, uint64_t runtime_addr,
			  struct unwind_place *place)
{
	if (!holds(space, space->last_found, runtime_addr)) {
		size_t index = first_ending_after(space, runtime_addr);
		if (!holds(space, index, runtime_addr)) {
			*place = (struct unwind_place){NULL, runtime_addr};
			return false;
		}
		space->last_found = index;
	}
	const struct mapping *mapping = &space->mappings.items[space->last_found];
	*place = (struct unwind_place){mapping->module, runtime_addr - mapping->bias};
	return true;
}

void address_space_release(struct address_space *space)
{
	free(space->mappings.items);
	*space = (struct address_space){0};
}
