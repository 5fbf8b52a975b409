/* One pass over a Rust program's debug info, through libdw, that finds what reading its futures
 * needs: namespaces, functions, vtables and the types that can be polled. One thread at a time,
 * except where it says otherwise. */
#pragma once

#include "symbols/module/module.h"

#include <elfutils/libdw.h>

struct rust_index;

/* NULL if the module has no debug info that libdw can read. The module must outlive it. */
struct rust_index *rust_index_new(struct module *module);
void rust_index_free(struct rust_index *index);

/* Appends the namespaces around an entry and its name, without generic arguments. */
void rust_index_add_path(struct rust_index *index, Dwarf_Die *entry, struct buffer *out);
/* Visits the entries that lie directly in a namespace such as "a::b", in every unit. */
void rust_index_visit(struct rust_index *index, const char *path,
		      void (*visit)(void *context, Dwarf_Die *entry), void *context);
bool rust_index_function_at(struct rust_index *index, uint64_t elf_vaddr, Dwarf_Die *function);
/* The type behind a `dyn Future` with this vtable. */
bool rust_index_vtable_at(struct rust_index *index, uint64_t elf_vaddr, Dwarf_Die *type);

/* These are safe from any thread. Paths and functions are without generic arguments. */

bool rust_index_is_future(const struct rust_index *index, struct span type_path);
/* A coroutine's label, by the path of its state or by the demangled name of its body; or NULL. */
const char *rust_index_coroutine_label(const struct rust_index *index, struct span name);

/* The entry that an attribute such as DW_AT_type refers to. */
bool rust_entry_referred(Dwarf_Die *entry, unsigned attribute, Dwarf_Die *referred);
/* `otherwise` if the attribute is missing. */
uint64_t rust_entry_number(Dwarf_Die *entry, unsigned attribute, uint64_t otherwise);

#define FOR_EACH_CHILD(child, parent)                                              \
	for (bool more_##child = dwarf_child(parent, &(child)) == 0; more_##child; \
	     more_##child = dwarf_siblingof(&(child), &(child)) == 0)
