#include "core/base/intmap.h"

#include "core/base/memory.h"

/* The key's slot, or the free one where it belongs. */
static size_t find(const struct intmap *map, uint64_t key)
{
	size_t mask = map->capacity - 1, at = hash_u64(key) & mask;
	while (map->slots[at].value != INTMAP_NONE && map->slots[at].key != key)
		at = (at + 1) & mask;
	return at;
}

static void grow(struct intmap *map)
{
	struct intmap old = *map;
	map->capacity = old.capacity ? old.capacity * 2 : 16;
	map->slots = mem_alloc(map->capacity, sizeof *map->slots);
	memset(map->slots, 0xff, map->capacity * sizeof *map->slots);
	for (size_t i = 0; i < old.capacity; i++)
		if (old.slots[i].value != INTMAP_NONE)
			map->slots[find(map, old.slots[i].key)] = old.slots[i];
	free(old.slots);
}

void intmap_put(struct intmap *map, uint64_t key, uint32_t value)
{
	if (map->count * 2 >= map->capacity)
		grow(map);
	struct intmap_slot *slot = &map->slots[find(map, key)];
	map->count += slot->value == INTMAP_NONE;
	*slot = (struct intmap_slot){key, value};
}

void intmap_remove(struct intmap *map, uint64_t key)
{
	if (intmap_get(map, key) == INTMAP_NONE)
		return;
	size_t mask = map->capacity - 1, hole = find(map, key);
	/* Later entries move into the hole when their search would pass over it. */
	for (size_t at = (hole + 1) & mask; map->slots[at].value != INTMAP_NONE;
	     at = (at + 1) & mask) {
		size_t home = hash_u64(map->slots[at].key);
		if (((at - home) & mask) >= ((at - hole) & mask)) {
			map->slots[hole] = map->slots[at];
			hole = at;
		}
	}
	map->slots[hole].value = INTMAP_NONE;
	map->count--;
}

void intmap_release(struct intmap *map)
{
	free(map->slots);
	*map = (struct intmap){0};
}
