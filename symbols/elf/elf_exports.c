#include "symbols/elf/elf_exports.h"

#include "symbols/elf/elf_symbols.h"

uint64_t elf_exports_vaddr(struct elf_image *image, const char *name)
{
	struct elf_symbols symbols = elf_symbols_of(image, SHT_DYNSYM);
	Elf64_Sym symbol;
	for (size_t i = 0; elf_symbols_get(&symbols, i, &symbol); i++) {
		const char *found = elf_string(symbols.strings, symbol.st_name);
		if (symbol.st_shndx != SHN_UNDEF && found && strcmp(found, name) == 0)
			return symbol.st_value;
	}
	return 0;
}
