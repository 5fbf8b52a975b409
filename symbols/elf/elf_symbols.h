/* The functions that an ELF file names. The tables borrow from the image. */
#pragma once

#include "symbols/elf/elf_image.h"
#include "symbols/elf/symbol_table.h"

/* One of a file's two symbol tables. */
struct elf_symbols {
	struct span entries, strings;
	bool is_64_bit;
};

/* `type` is SHT_SYMTAB or SHT_DYNSYM. Empty if the file has none. */
struct elf_symbols elf_symbols_of(struct elf_image *image, uint32_t type);
/* False past the end. */
bool elf_symbols_get(const struct elf_symbols *symbols, size_t index, Elf64_Sym *symbol);

/* Returns whether it added any function. `image` may be NULL. */
bool elf_symbols_add(struct symbol_table *table, struct elf_image *image, uint32_t type);
