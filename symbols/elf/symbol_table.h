/* Functions by address, from any source. Add them all, finish, then look up; a finished table may
 * be read from any thread. */
#pragma once

#include "core/base/arena.h"
#include "core/base/memory.h"
#include "symbols/elf/range_index.h"

/* Of several names for one address, the earlier kind is preferred. */
enum symbol_scope {
	SYMBOL_GLOBAL,
	SYMBOL_WEAK,
	SYMBOL_LOCAL,
};

struct symbol {
	const char *name; /* as stored: mangled, and perhaps with "@VERSION" or "@plt" */
	enum symbol_scope scope;
	/* Its size is not known: it runs to the next symbol, or at most to the end that it is
	 * given. */
	bool open_ended;
	bool may_be_label; /* it is local, and nothing says that it is a function */
};

/* All zeros is empty. */
struct symbol_table {
	struct range_index ranges; /* values index `symbols` */
	ARRAY(struct symbol) symbols;
	struct arena arena; /* for names that live nowhere else */
};

/* Borrows the name. */
void symbol_table_add(struct symbol_table *table, uint64_t start, uint64_t end,
		      struct symbol symbol);
/* Keeps one name for each address: the one that a programmer would have written. */
void symbol_table_finish(struct symbol_table *table);
void symbol_table_release(struct symbol_table *table);

static inline const char *symbol_table_name(const struct symbol_table *table,
					    const struct range *range)
{
	return table->symbols.items[range->value].name;
}
