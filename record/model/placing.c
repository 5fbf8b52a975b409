#include "record/model/placing.h"

/* Above it, the place of generated code has its generation. */
#define JIT_ADDRESS_MASK ((UINT64_C(1) << 48) - 1)

uint64_t placing_runtime_addr(struct address_space *space, struct unwind_place place,
			      const struct mapping **mapping)
{
	*mapping = NULL;
	if (!place.module || module_kind(place.module) == MODULE_KERNEL)
		return place.elf_vaddr;
	if (module_kind(place.module) == MODULE_JIT)
		place.elf_vaddr &= JIT_ADDRESS_MASK;
	*mapping = address_space_find(space, place);
	return place.elf_vaddr + (*mapping ? (*mapping)->bias : 0);
}

struct event_mmap placing_describe(const struct mapping *mapping, struct buffer *path)
{
	bool is_generated = module_kind(mapping->module) == MODULE_JIT;
	path->len = 0;
	buffer_printf(path, "%s%s", is_generated ? "//anon" : module_path(mapping->module),
		      mapping->is_deleted ? " (deleted)" : "");
	struct event_mmap map = {mapping->start, mapping->end, mapping->start - mapping->file_bias,
				 buffer_span(path), mapping->inode};
	if (!is_generated)
		event_mmap_set_build_id(&map, module_build_id(mapping->module));
	return map;
}
