/* The executable mappings of one process. */
#pragma once

#include "record/unwind/unwind.h"

struct mapping {
	uint64_t start, end;
	struct module *module;
	uint64_t bias; /* runtime_addr - elf_vaddr */
	/* To describe it in a saved recording. */
	uint64_t file_bias; /* runtime_addr - file_offset */
	uint64_t inode;
	bool is_deleted;
};

/* All zeros is empty. The mappings are sorted and do not overlap, and each holds its module. */
struct address_space {
	ARRAY(struct mapping) mappings;
	size_t last_found;
};

/* Replaces whatever lay at its addresses. */
void address_space_map(struct address_space *space, struct mapping mapping);
void address_space_copy(struct address_space *into, const struct address_space *from);
/* Whether address_space_map() would change nothing that an address means. */
bool address_space_has(const struct address_space *space, const struct mapping *mapping);
/* False, with no module and the address as it is, if nothing is mapped there. */
bool address_space_locate(struct address_space *space, uint64_t runtime_addr,
			  struct unwind_place *place);
/* The other way round; NULL if the place is not mapped. */
const struct mapping *address_space_find(struct address_space *space, struct unwind_place place);
/* Leaves the space empty and usable. */
void address_space_release(struct address_space *space);

/* An address space as it was at one moment. A process shares it with the children that it forks
 * and with the samples that were taken in it, on any thread, and it is copied when it changes. */
struct layout;

struct layout *layout_new(void);
/* Both accept NULL. */
struct layout *layout_ref(struct layout *layout);
void layout_unref(struct layout *layout);
/* May exchange the caller's reference for one to a copy. */
void layout_map(struct layout **layout, struct mapping mapping);
/* For one thread to look addresses up in, while it holds the layout. Empty for NULL. It is
 * borrowed: do not change or release it. */
struct address_space layout_view(const struct layout *layout);
