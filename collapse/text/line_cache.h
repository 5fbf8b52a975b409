/* The frames that each distinct line of a one-frame-per-line format stands for, so that a line is
 * parsed and demangled once. One thread at a time.
 *
 * A frame is nearly always followed by the same caller as last time, so each line remembers its
 * successor. Checking that guess takes one comparison, with no search for the line's end and no
 * hash. */
#pragma once

#include "core/profile/profile.h"

struct cached_line {
	struct cached_line *successor;
	/* The last step through this line's frames, from `parent` to `node`. */
	node_id parent, node;
	uint32_t len; /* of the text, with its LF */
	uint32_t name_count;
	/* For collapse/formats/perf/perf_lines.h: where digits may differ, or else 0; and near
	 * which address the successor was. */
	uint32_t offset_at;
	uint16_t successor_region;
	bool ends_stack; /* the callers of these frames are left out */
	/* The text, and then the names, outermost first. */
	char text[];
};

/* All zeros is empty. */
struct line_cache {
	struct arena arena;
	struct line_slot *slots;
	size_t slot_count, count;
};

/* The frames of one stack, innermost first. Release with free(stack.items). */
struct line_stack {
	struct cached_line **items;
	size_t count;
	size_t capacity;
};

/* Pushes the lines at the start of `text` for as long as they are in the cache, and returns the
 * rest. `text` is whole lines. */
struct span line_cache_push_known(struct line_cache *cache, struct line_stack *stack,
				  struct span text);

/* `text` includes its LF. NULL if it has not been added. */
struct cached_line *line_cache_find(const struct line_cache *cache, struct span text);
/* `names` are name_ids, which need not be aligned. */
struct cached_line *line_cache_add(struct line_cache *cache, struct span text, const void *names,
				   size_t name_count);

/* The node of the stack below `parent`, or below the root if a line ends the stack. Every line
 * must have been cached for this profile. */
node_id line_stack_node(const struct line_stack *stack, struct profile *profile, node_id parent);

/* Empties the cache if it has grown large, as it does where addresses seldom repeat. Says whether
 * it did. No stack may hold its lines. */
bool line_cache_trim(struct line_cache *cache);
void line_cache_release(struct line_cache *cache);
