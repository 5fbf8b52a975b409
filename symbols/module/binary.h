/* A module that is an ELF file, as binary.c and binary_status.c see it. */
#pragma once

#include "symbols/elf/go_table.h"
#include "symbols/module/module_kinds.h"

struct binary {
	struct module module;
	struct go_table go;

	/* Set once by whoever gathers the files, which others who need names wait for. */
	enum {
		NOT_GATHERED,
		GATHERING,
		GATHERED
	} _Atomic gathering;
	pthread_cond_t gathered;	     /* goes with `tables_lock` */
	struct elf_image *shared_debug_file; /* until the debug info takes it over */
	/* The file from debuginfod, if a live process showed us none. Our addresses are offsets. */
	struct module *stand_in;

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
	bool has_read_unnamed;
	struct range_index unnamed; /* the functions in the unwind tables */
};

/* Needs the names locked. */
enum module_status binary_assess(struct module *module, struct buffer *out);
