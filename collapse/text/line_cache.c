#include "collapse/text/line_cache.h"

#include "core/base/bounds.h"
#include "core/base/hash.h"

#define MAX_CACHE_BYTES (12u << 20)

struct line_slot {
	struct cached_line *line; /* NULL in a free slot */
	uint64_t hash;
};

static struct line_slot *find_slot(const struct line_cache *cache, struct span text, uint64_t hash)
{
	for (size_t at = hash;; at++) {
		struct line_slot *slot = &cache->slots[at & (cache->slot_count - 1)];
		if (!slot->line ||
		    (slot->hash == hash &&
		     span_equal((struct span){slot->line->text, slot->line->len}, text)))
			return slot;
	}
}

struct cached_line *line_cache_find(const struct line_cache *cache, struct span text)
{
	return cache->count ? find_slot(cache, text, hash_bytes(text))->line : NULL;
}

static void grow(struct line_cache *cache)
{
	size_t slot_count = cache->slot_count ? cache->slot_count * 2 : 256;
	struct line_slot *slots = mem_zalloc(slot_count, sizeof *slots);
	for (size_t i = 0; i < cache->slot_count; i++) {
		if (!cache->slots[i].line)
			continue;
		size_t at = cache->slots[i].hash;
		while (slots[at & (slot_count - 1)].line)
			at++;
		slots[at & (slot_count - 1)] = cache->slots[i];
	}
	free(cache->slots);
	cache->slots = slots;
	cache->slot_count = slot_count;
}

struct cached_line *line_cache_add(struct line_cache *cache, struct span text, const void *names,
				   size_t name_count)
{
	size_t names_size = name_count * sizeof(name_id);
	struct cached_line *line = arena_alloc(&cache->arena, sizeof *line + text.len + names_size);
	*line = (struct cached_line){
		.parent = NODE_NONE, .len = text.len, .name_count = name_count};
	memcpy(line->text, text.ptr, text.len);
	memcpy(line->text + text.len, names, names_size);

	if (++cache->count * 2 > cache->slot_count)
		grow(cache);
	uint64_t hash = hash_bytes(text);
	*find_slot(cache, text, hash) = (struct line_slot){line, hash};
	return line;
}

struct span line_cache_push_known(struct line_cache *cache, struct line_stack *stack,
				  struct span text)
{
	const char *at = text.ptr, *end = text.ptr + text.len;
	struct cached_line *last = stack->count ? stack->items[stack->count - 1] : NULL;
	while (at < end && *at != '\n') {
		struct cached_line *line = last ? last->successor : NULL;
		if (!line || line->len > (size_t)(end - at) ||
		    memcmp(line->text, at, line->len) != 0) {
			const char *line_end = memchr(at, '\n', end - at);
			line = line_cache_find(cache, (struct span){at, line_end + 1 - at});
			if (!line)
				break;
			if (last)
				last->successor = line;
		}
		/* One frame past the limit is enough to have the input refused. */
		if (stack->count <= MAX_STACK_DEPTH)
			ARRAY_PUSH(stack, line);
		at += line->len;
		last = line;
	}
	return (struct span){at, end - at};
}

node_id line_stack_node(const struct line_stack *stack, struct profile *profile, node_id parent)
{
	node_id node = parent;
	for (size_t i = stack->count; i > 0; i--) {
		struct cached_line *line = stack->items[i - 1];
		if (line->ends_stack)
			node = PROFILE_ROOT;
		if (line->parent != node) {
			line->parent = node;
			for (uint32_t k = 0; k < line->name_count; k++) {
				name_id name;
				memcpy(&name, line->text + line->len + k * sizeof name,
				       sizeof name);
				node = profile_child(profile, node, name);
			}
			line->node = node;
		}
		node = line->node;
	}
	return node;
}

bool line_cache_trim(struct line_cache *cache)
{
	bool large = cache->arena.total > MAX_CACHE_BYTES;
	if (large)
		line_cache_release(cache);
	return large;
}

void line_cache_release(struct line_cache *cache)
{
	arena_release(&cache->arena);
	free(cache->slots);
	*cache = (struct line_cache){0};
}
