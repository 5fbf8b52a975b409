/* The procedure linkage table: the stubs through which a binary calls into others. */
#pragma once

#include "symbols/elf/elf_symbols.h"

/* The section of stubs that holds an address, or NULL. */
const struct elf_section *plt_section_at(const struct elf_image *image, uint64_t vaddr);

/* Adds "name@plt" for each stub. The table must be finished, and must be finished again. */
void plt_add_symbols(struct symbol_table *table, struct elf_image *image);
