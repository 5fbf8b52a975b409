#include "symbols/module/carried.h"

#include "core/base/intmap.h"
#include "core/base/names.h"

#include <pthread.h>
#include <stdatomic.h>

/* perf.data has room for no more, and pads a shorter one with zeros. */
#define ID_BYTES 20
/* An address that is used again more often is looked up among its latest functions only. */
#define MAX_CHAIN 4096

struct entry {
	uint64_t identity, offset;
	struct carried_place place;
	uint32_t earlier; /* the one before it with the same hash, or INTMAP_NONE */
	bool is_disputed;
};

struct carried {
	atomic_bool has_any;
	pthread_mutex_t lock;
	ARRAY(struct entry) entries;
	struct intmap latest;
	struct names *strings;
	struct arena arena;
};

struct carried *carried_new(void)
{
	struct carried *carried = mem_zalloc(1, sizeof *carried);
	pthread_mutex_init(&carried->lock, NULL);
	carried->strings = names_new();
	return carried;
}

void carried_free(struct carried *carried)
{
	if (!carried)
		return;
	pthread_mutex_destroy(&carried->lock);
	free(carried->entries.items);
	intmap_release(&carried->latest);
	names_free(carried->strings);
	arena_release(&carried->arena);
	free(carried);
}

uint64_t carried_identity(const struct build_id *id, struct span path)
{
	char padded[ID_BYTES] = {0};
	memcpy(padded, id->bytes, id->size < ID_BYTES ? id->size : ID_BYTES);
	return hash_bytes(id->size ? (struct span){padded, ID_BYTES} : path);
}

static const char *keep(struct carried *carried, const char *text)
{
	return text ? names_text(carried->strings, names_intern(carried->strings, span_of(text)))
			       .ptr
		    : NULL;
}

static struct entry *entry_at(struct carried *carried, uint32_t index)
{
	return index == INTMAP_NONE ? NULL : &carried->entries.items[index];
}

static struct entry *find_exactly(struct carried *carried, uint32_t latest, uint64_t identity,
				  struct carried_key key)
{
	struct entry *entry = entry_at(carried, latest);
	for (size_t i = 0; entry && i < MAX_CHAIN; i++, entry = entry_at(carried, entry->earlier))
		if (entry->identity == identity && entry->offset == key.offset &&
		    entry->place.from_ns == key.from_ns)
			return entry;
	return NULL;
}

void carried_add(struct carried *carried, uint64_t identity, struct carried_key key,
		 const struct symbol_frame *frames, size_t count)
{
	pthread_mutex_lock(&carried->lock);
	struct symbol_frame *copy = arena_alloc(&carried->arena, (count + 1) * sizeof *copy);
	for (size_t i = 0; i < count; i++) {
		copy[i] = frames[i];
		copy[i].name = keep(carried, frames[i].name);
		copy[i].file = keep(carried, frames[i].file);
	}
	struct carried_place place = {key.from_ns, copy, count};
	uint64_t hash = identity ^ hash_u64(key.offset);
	uint32_t latest = intmap_get(&carried->latest, hash);
	struct entry *same = find_exactly(carried, latest, identity, key);
	if (!same) {
		intmap_put(&carried->latest, hash, (uint32_t)carried->entries.count);
		ARRAY_PUSH(&carried->entries, (struct entry){identity, key.offset, place, latest});
	} else if (count && copy[count - 1].name && !same->is_disputed) {
		const struct carried_place *old = &same->place;
		same->is_disputed = old->count && old->frames[old->count - 1].name &&
				    old->frames[old->count - 1].name != copy[count - 1].name;
		same->place = same->is_disputed ? (struct carried_place){key.from_ns} : place;
	}
	carried->has_any = true;
	pthread_mutex_unlock(&carried->lock);
}

bool carried_find(struct carried *carried, uint64_t identity, uint64_t offset, uint64_t time_ns,
		  struct carried_place *place)
{
	if (!carried || !carried->has_any)
		return false;
	pthread_mutex_lock(&carried->lock);
	struct entry *entry =
		entry_at(carried, intmap_get(&carried->latest, identity ^ hash_u64(offset)));
	size_t count = 0;
	for (size_t i = 0; entry && i < MAX_CHAIN; i++, entry = entry_at(carried, entry->earlier)) {
		if (entry->identity != identity || entry->offset != offset)
			continue;
		uint64_t from_ns = entry->place.from_ns;
		if (!count++ ||
		    (place->from_ns > time_ns ? from_ns < place->from_ns
					      : from_ns > place->from_ns && from_ns <= time_ns))
			*place = entry->place;
	}
	if (count)
		place->is_only = count == 1;
	pthread_mutex_unlock(&carried->lock);
	return count;
}
