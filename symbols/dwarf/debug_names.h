/* The names of the functions that DWARF describes. */
#pragma once

#include "symbols/dwarf/debug_unit.h"

/* The linkage name of a function or an inlined call. Without one, its name behind those of the
 * namespaces, types and functions around it, so that Rust's `{async_fn#0}` says whose it is.
 * NULL if it has no name. `paths` remembers those that were put together, and starts as zeros. */
struct debug_paths {
	bool instances;		/* names are to show the generic arguments that symbols hide */
	struct intmap by_entry; /* indexes `list` */
	ARRAY(const char *) list;
};

const char *debug_names_find(struct debug_paths *paths, struct debug_unit *unit,
			     uint64_t entry_offset);
void debug_paths_release(struct debug_paths *paths);
/* Whether debug_names_find() may know more than this symbol, which may be NULL, says. */
bool debug_names_improve(const struct debug_paths *paths, const struct debug_unit *unit,
			 const char *symbol);
