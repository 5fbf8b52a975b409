#include "record/sources/ptrace/memory_map.h"

#include "core/base/self.h"

#define INTERVAL_NS 50000000u
/* Maps that show no sign of change are read again for at most this share of the time. */
#define COST_FACTOR 300
#define MAX_STACK_BYTES (16u << 20)
/* A runtime may keep its stacks in a heap, which is not worth copying to its end. A stack of its
 * own has a guard below it. */
#define HEAP_STACK_BYTES (256u << 10)
/* So have the heaps of glibc and Go, which start at a multiple of this. */
#define ARENA_BYTES (64u << 20)
/* Since Go 1.26, its heap starts at any multiple of this, and grows by it. */
#define CHUNK_BYTES (4u << 20)

static const struct procfs_mapping *mapping_at(const struct memory_map *map, uint64_t runtime_addr)
{
	const struct procfs_mapping *mappings = map->mappings.items;
	size_t at = SORTED_COUNT(i, map->mappings.count, mappings[i].map.end <= runtime_addr);
	return at < map->mappings.count && mappings[at].map.start <= runtime_addr ? &mappings[at]
										  : NULL;
}

bool memory_map_is_current(const struct memory_map *map, uint64_t pc, uint64_t sp, uint64_t now_ns)
{
	const struct procfs_mapping *code = mapping_at(map, pc), *stack = mapping_at(map, sp);
	return now_ns < map->due_ns &&
	       (!pc || (code && code->executable && stack && stack->writable));
}

static bool is_reported(const struct memory_map *map, const struct event_mmap *code)
{
	const struct procfs_mapping *known = mapping_at(map, code->start);
	return known && known->executable && known->map.start == code->start &&
	       known->map.end == code->end && known->map.file_offset == code->file_offset &&
	       known->map.inode == code->inode;
}

void memory_map_read(struct memory_map *map, pid_t pid, uint64_t time_ns, struct event_sink sink,
		     struct buffer *scratch)
{
	uint64_t began_ns = self_now_ns();
	if (!procfs_read_maps(scratch, pid) || !scratch->len)
		return;
	struct memory_map old = *map;
	*map = (struct memory_map){0};
	struct procfs_mapping mapping;
	for (struct span text = buffer_span(scratch); procfs_next_mapping(&text, &mapping);) {
		if (mapping.executable && !is_reported(&old, &mapping.map))
			procfs_emit_mapping(pid, mapping.map, time_ns, sink);
		mapping.map.path =
			span_is(mapping.map.path, "[stack]") ? SPAN("[stack]") : SPAN("");
		ARRAY_PUSH(&map->mappings, mapping);
	}
	memory_map_release(&old);
	uint64_t now_ns = self_now_ns();
	map->due_ns = now_ns + INTERVAL_NS + (now_ns - began_ns) * COST_FACTOR;
}

static bool is_whole_stack(const struct memory_map *map, const struct procfs_mapping *stack)
{
	const struct procfs_mapping *below = mapping_at(map, stack->map.start - 1);
	return stack->map.path.len ||
	       (below && !below->writable && !below->map.inode && stack->map.start % ARENA_BYTES &&
		(stack->map.start | stack->map.end) % CHUNK_BYTES);
}

bool memory_map_has(const struct memory_map *map, uint64_t runtime_addr)
{
	return mapping_at(map, runtime_addr);
}

const struct procfs_mapping *memory_map_stack_at(const struct memory_map *map,
						 uint64_t runtime_addr)
{
	const struct procfs_mapping *stack = mapping_at(map, runtime_addr);
	return stack && stack->writable && is_whole_stack(map, stack) ? stack : NULL;
}

size_t memory_map_stack_bytes(const struct memory_map *map, uint64_t sp)
{
	const struct procfs_mapping *stack = mapping_at(map, sp);
	if (!stack)
		return HEAP_STACK_BYTES;
	uint64_t limit = is_whole_stack(map, stack) ? MAX_STACK_BYTES : HEAP_STACK_BYTES;
	return stack->map.end - sp < limit ? stack->map.end - sp : limit;
}

void memory_map_release(struct memory_map *map)
{
	free(map->mappings.items);
}
