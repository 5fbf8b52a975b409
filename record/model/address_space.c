#include "record/model/address_space.h"

#include <stdatomic.h>

/* The index of the first mapping that ends after the address. */
static size_t first_ending_after(const struct address_space *space, uint64_t runtime_addr)
{
	return SORTED_COUNT(i, space->mappings.count, space->mappings.items[i].end <= runtime_addr);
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
	for (size_t i = 0; i < piece_count; i++)
		module_ref(pieces[i].module);
	for (size_t i = first; i < after; i++)
		module_unref(items[i].module);
	memmove(items + first + piece_count, items + after, (count - after) * sizeof *items);
	memcpy(items + first, pieces, piece_count * sizeof *items);
	space->mappings.count = first + piece_count + count - after;
}

bool address_space_has(const struct address_space *space, const struct mapping *mapping)
{
	size_t index = first_ending_after(space, mapping->start);
	if (index == space->mappings.count)
		return false;
	const struct mapping *known = &space->mappings.items[index];
	return known->module == mapping->module && known->bias == mapping->bias &&
	       known->start <= mapping->start && mapping->end <= known->end;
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

static bool maps(const struct address_space *space, size_t index, struct unwind_place place)
{
	return index < space->mappings.count &&
	       space->mappings.items[index].module == place.module &&
	       holds(space, index, place.elf_vaddr + space->mappings.items[index].bias);
}

const struct mapping *address_space_find(struct address_space *space, struct unwind_place place)
{
	size_t index = space->last_found;
	/* Generated code has no bias, and may have thousands of mappings. */
	if (!maps(space, index, place))
		index = first_ending_after(space, place.elf_vaddr);
	if (!maps(space, index, place))
		for (index = 0; index < space->mappings.count && !maps(space, index, place);)
			index++;
	if (index == space->mappings.count)
		return NULL;
	space->last_found = index;
	return &space->mappings.items[index];
}

void address_space_release(struct address_space *space)
{
	for (size_t i = 0; i < space->mappings.count; i++)
		module_unref(space->mappings.items[i].module);
	free(space->mappings.items);
	*space = (struct address_space){0};
}

void address_space_copy(struct address_space *into, const struct address_space *from)
{
	address_space_release(into);
	for (size_t i = 0; i < from->mappings.count; i++) {
		ARRAY_PUSH(&into->mappings, from->mappings.items[i]);
		module_ref(from->mappings.items[i].module);
	}
}

struct layout {
	atomic_size_t user_count;
	struct address_space space;
};

struct layout *layout_new(void)
{
	struct layout *layout = mem_zalloc(1, sizeof *layout);
	layout->user_count = 1;
	return layout;
}

struct layout *layout_ref(struct layout *layout)
{
	if (layout)
		layout->user_count++;
	return layout;
}

void layout_unref(struct layout *layout)
{
	if (!layout || --layout->user_count)
		return;
	address_space_release(&layout->space);
	free(layout);
}

void layout_map(struct layout **layout, struct mapping mapping)
{
	struct layout *old = *layout;
	if (address_space_has(&old->space, &mapping))
		return;
	if (old->user_count > 1) {
		*layout = layout_new();
		address_space_copy(&(*layout)->space, &old->space);
		layout_unref(old);
	}
	address_space_map(&(*layout)->space, mapping);
}

struct address_space layout_view(const struct layout *layout)
{
	return layout ? layout->space : (struct address_space){0};
}
