/* From names and lines to addresses, for annotation and causal profiling. These walk a whole
 * module's tables. Threads and lifetimes are as in module.h. */
#pragma once

#include "symbols/module/module.h"

/* Every function in the symbol table, in address order. With `inlined`, then also every range of
 * every inlined copy of a function. The callback must not call into this module. */
void listing_functions(struct module *module, bool inlined,
		       void (*visit)(void *context, const struct code_range *range), void *context);

/* The rows of the line table that overlap `start` up to `end`; 0 and UINT64_MAX give all. Rows
 * hold the innermost line: module_frames() gives the lines of the calls around it. They come in
 * address order within each compilation unit. The callback must not call into this module. */
void listing_lines(struct module *module, uint64_t start, uint64_t end,
		   void (*visit)(void *context, const struct line_range *row), void *context);

/* The function that holds an address. One that only the unwind tables know has a name only with
 * --split-unnamed. */
bool listing_function_at(struct module *module, uint64_t elf_vaddr, struct code_range *range);
