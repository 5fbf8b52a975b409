/* The functions of a unit, and the calls inlined into them. A unit is walked once, when it is first
 * asked about; a function's body is read when an address first falls in it. */
#pragma once

#include "symbols/dwarf/debug_unit.h"

#define CALL_NONE UINT32_MAX

struct inlined_call {
	uint64_t entry_offset;
	const char *name; /* for the user of this header to fill in */
	uint32_t caller;  /* CALL_NONE if it is the function itself */
	uint32_t file, line;
	uint64_t start, end; /* one of its ranges; both 0 if it has none */
};

struct debug_function {
	uint64_t entry_offset;
	bool is_read;
	ARRAY(struct inlined_call) calls;
	struct range_index call_ranges; /* values index `calls` */
};

struct debug_functions {
	ARRAY(struct debug_function) list;
	struct range_index code; /* values index `list` */
	/* The offsets of the entries inside each namespace, type and function. The first is one
	 * past the scope's own. Each value is the index of the scope around it, or SIZE_MAX. */
	struct range_index scopes;
};

struct debug_functions *debug_functions_of(struct debug_unit *unit);
void debug_functions_free(struct debug_functions *functions);

/* With its calls. */
struct debug_function *debug_functions_read(struct debug_unit *unit, size_t index);
/* The offset of the namespace, type or function around an entry; 0 if there is none. */
uint64_t debug_functions_scope_of(struct debug_unit *unit, uint64_t entry_offset);
