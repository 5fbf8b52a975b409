/* The executable mappings of one process. */
#pragma once

#include "record/unwind/unwind.h"

struct mapping {
	uint64_t start, end;
	struct module *module;
	uint64_t bias; /* runtime_addr - elf_vaddr */
};

/* All zeros is empty. The mappings are sorted and do not overlap. */
struct address_space {
	ARRAY(struct mapping) mappings;
	size_t last_found;
};

/* Replaces whatever lay at its addresses. */
void address_space_map(struct address_space *space, struct mapping mapping);
void address_space_copy(struct address_space *into, const struct address_space *from);
/* False, with no module and the address as it is, if nothing is mapped there. */
bool address_space_locate(struct address_space *space, uint64_t runtime_addr,
			  struct unwind_place *place);
/* Leaves the space empty and usable. */
void address_space_release(struct address_space *space);
