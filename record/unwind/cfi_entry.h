/* What cfi_table.c finds for cfi_compile.c: the call frame instructions of one function. */
#pragma once

#include "record/unwind/cfi.h"
#include "symbols/dwarf/debug_cursor.h"

struct cfi_entry {
	const struct arch *arch;
	uint64_t start_vaddr, end_vaddr;
	struct cursor common, own; /* the instructions of the CIE, then those of the FDE */
	uint64_t code_factor, data_factor, return_register;
	bool is_signal_frame;
};

/* False if no entry holds the address, or if it is damaged. */
bool cfi_table_find(const struct cfi_table *table, uint64_t elf_vaddr, struct cfi_entry *entry);
