#include "core/base/names.h"

#include "core/base/hash.h"

struct name_slot {
	uint32_t hash;
	name_id id; /* NAME_NONE in a free slot */
};

static void resize(struct names *names, size_t slot_count)
{
	struct name_slot *slots = mem_alloc(slot_count, sizeof *slots);
	memset(slots, 0xff, slot_count * sizeof *slots);
	for (size_t i = 0; i < names->slot_count; i++) {
		if (names->slots[i].id == NAME_NONE)
			continue;
		size_t at = names->slots[i].hash;
		while (slots[at & (slot_count - 1)].id != NAME_NONE)
			at++;
		slots[at & (slot_count - 1)] = names->slots[i];
	}
	free(names->slots);
	names->slots = slots;
	names->slot_count = slot_count;
}

struct names *names_new(void)
{
	struct names *names = mem_zalloc(1, sizeof *names);
	resize(names, 64);
	return names;
}

void names_free(struct names *names)
{
	if (!names)
		return;
	arena_release(&names->arena);
	free(names->texts.items);
	free(names->slots);
	free(names);
}

/* The text's slot, or the free one where it belongs. */
static inline struct name_slot *find(const struct names *names, struct span text, uint32_t hash)
{
	for (size_t at = hash;; at++) {
		struct name_slot *slot = &names->slots[at & (names->slot_count - 1)];
		if (slot->id == NAME_NONE ||
		    (slot->hash == hash && span_equal(names->texts.items[slot->id], text)))
			return slot;
	}
}

name_id names_find(const struct names *names, struct span text)
{
	return find(names, text, hash_bytes(text))->id;
}

name_id names_intern(struct names *names, struct span text)
{
	uint32_t hash = hash_bytes(text);
	struct name_slot *slot = find(names, text, hash);
	if (slot->id != NAME_NONE)
		return slot->id;

	name_id id = names->texts.count;
	if (id == NAME_NONE)
		mem_exhausted();
	*slot = (struct name_slot){hash, id};
	ARRAY_PUSH(&names->texts, arena_copy(&names->arena, text));
	if (names->texts.count * 2 > names->slot_count)
		resize(names, names->slot_count * 2);
	return id;
}
