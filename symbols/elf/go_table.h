/* The table of functions that Go 1.16 and later keep for their own tracebacks, in .gopclntab. It
 * stays in a program that is linked with -s -w. It borrows from the image, and never changes. */
#pragma once

#include "symbols/elf/elf_image.h"
#include "symbols/elf/symbol_table.h"

/* All zeros is a file without one. */
struct go_table {
	size_t function_count;

	/* Private. */
	struct span names, values, functions;
	uint64_t text_vaddr;
	unsigned field_size, instruction_size;
};

struct go_table go_table_of(const struct elf_image *image);
/* Returns whether it added any. */
bool go_table_add_symbols(const struct go_table *go, struct symbol_table *table);
/* How far the function has moved the stack pointer by this address. */
bool go_table_frame_size(const struct go_table *go, uint64_t elf_vaddr, uint32_t *size);
