/* Split DWARF: finds the unit that a skeleton stands for, in a .dwp package or a .dwo file. */
#pragma once

#include "symbols/dwarf/debug_unit.h"
#include "symbols/search/search.h"

/* Set `search`; the rest starts as zeros. */
struct debug_splits {
	struct search *search;
	ARRAY(struct debug_file *) files; /* the user frees them, with their images */

	size_t missing_count;
	const char *first_missing; /* its name */
	bool first_was_stale;	   /* a file of that name is from another compilation */

	/* Private. */
	struct debug_file *package;
	bool has_sought_package;
};

/* The unit with the entries: the split one, or else `unit` itself. */
struct debug_unit *debug_splits_resolve(struct debug_splits *splits, struct debug_unit *unit);
