/* Looks up the names of a recording's addresses, once per distinct place in a module. A thread of
 * its own does so while the program still runs, so that little is left when it exits. All
 * functions are for the thread that owns the recording. */
#pragma once

#include "symbols/module/module.h"

/* As module_frames() gives them: at least one, innermost first. */
struct address_names {
	const struct symbol_frame *frames;
	size_t count;
};

struct naming;

struct naming *naming_new(void);
void naming_free(struct naming *naming);

/* Addresses are numbered from 0 in the order of these calls. `module` may be NULL. */
void naming_add(struct naming *naming, struct module *module, uint64_t elf_vaddr);
/* Gives the names of an address that was just added, so that they are not looked up. Their strings
 * must outlive the naming. */
void naming_supply(struct naming *naming, uint32_t address, struct address_names names);
/* Has a module's tables built before its first address turns up. */
void naming_prepare(struct naming *naming, struct module *module);
/* Hands what has been added to the thread. Cheap if there is nothing. */
void naming_start(struct naming *naming);
/* Returns when every address has its names. */
void naming_finish(struct naming *naming);

/* After naming_finish(). Borrowed until naming_free(). */
struct address_names naming_get(const struct naming *naming, uint32_t address);
/* Addresses with the same number here have the same names. It is below naming_place_count(). */
uint32_t naming_place(const struct naming *naming, uint32_t address);
size_t naming_place_count(const struct naming *naming);
