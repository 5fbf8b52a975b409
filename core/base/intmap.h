/* A hash table from any 64-bit key to a 32-bit value, usually an index into an array. */
#pragma once

#include "core/base/hash.h"

#define INTMAP_NONE UINT32_MAX

struct intmap_slot {
	uint64_t key;
	uint32_t value; /* INTMAP_NONE in a free slot */
};

/* All zeros is empty. To visit the entries, walk `slots` up to `capacity`. */
struct intmap {
	struct intmap_slot *slots;
	size_t capacity;
	size_t count;
};

/* INTMAP_NONE if the key is absent. */
static inline uint32_t intmap_get(const struct intmap *map, uint64_t key)
{
	if (!map->count)
		return INTMAP_NONE;
	for (size_t at = hash_u64(key);; at++) {
		const struct intmap_slot *slot = &map->slots[at & (map->capacity - 1)];
		if (slot->value == INTMAP_NONE || slot->key == key)
			return slot->value;
	}
}

/* Adds or replaces. `value` is not INTMAP_NONE. */
void intmap_put(struct intmap *map, uint64_t key, uint32_t value);
void intmap_remove(struct intmap *map, uint64_t key);
/* Leaves the map empty and usable. */
void intmap_release(struct intmap *map);
