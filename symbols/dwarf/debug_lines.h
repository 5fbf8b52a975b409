/* The line table of a unit, read on first use. Pass the skeleton of a split unit. */
#pragma once

#include "symbols/dwarf/debug_unit.h"
#include "symbols/dwarf/places.h"

/* Sets `file` and `line` of `row`. False if no row holds the address. */
bool debug_lines_find(struct debug_unit *unit, uint64_t elf_vaddr, struct line_range *row);
/* The whole path of a file that rows and inlined calls refer to by number; or NULL. */
const char *debug_lines_file(struct debug_unit *unit, uint32_t number);
/* As listing_lines(). */
void debug_lines_list(struct debug_unit *unit, uint64_t start, uint64_t end,
		      void (*visit)(void *context, const struct line_range *row), void *context);
void debug_lines_free(struct debug_lines *lines);
