/* A module that is an ELF file, as binary.c and binary_status.c see it. */
#pragma once

#include "symbols/module/module_kinds.h"

struct binary {
	struct module module;

	/* Guards what follows, and `module.symbols` until it is built. The unwinder takes it too,
	 * so it is not held while DWARF is read. It is taken after the names' lock. */
	pthread_mutex_t tables_lock;
	struct search search;
	bool has_searched, has_symbols;
	struct elf_image *debug_file, *mini_debug_file;
	bool has_symbol_table; /* not just the exported symbols */

	/* Guarded by the names' lock. */
	bool has_read_debug_info;
	struct debug_info *debug_info;
};

/* Needs the names locked. */
enum module_status binary_assess(struct module *module, struct buffer *out);
