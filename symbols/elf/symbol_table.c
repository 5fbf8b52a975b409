#include "symbols/elf/symbol_table.h"

void symbol_table_add(struct symbol_table *table, uint64_t start, uint64_t end,
		      struct symbol symbol)
{
	range_index_add(&table->ranges, start, end, table->symbols.count);
	ARRAY_PUSH(&table->symbols, symbol);
}

/* `write` before `__write` and `__GI___libc_write`; `free` before `cfree`. */
static bool is_better(const struct symbol *a, const struct symbol *b)
{
	if (a->open_ended != b->open_ended)
		return b->open_ended;
	if ((a->scope == SYMBOL_LOCAL) != (b->scope == SYMBOL_LOCAL))
		return b->scope == SYMBOL_LOCAL;
	size_t in_a = strspn(a->name, "_"), in_b = strspn(b->name, "_");
	if (in_a != in_b)
		return in_a < in_b;
	if (a->scope != b->scope)
		return a->scope < b->scope;
	in_a = strcspn(a->name, "@");
	in_b = strcspn(b->name, "@");
	return in_a != in_b ? in_a < in_b : strcmp(a->name, b->name) < 0;
}

void symbol_table_finish(struct symbol_table *table)
{
	range_index_sort(&table->ranges);
	struct range *ranges = table->ranges.items;
	const struct symbol *symbols = table->symbols.items;
	size_t kept = 0;
	uint64_t covered_to = 0;
	for (size_t i = 0; i < table->ranges.count;) {
		struct range best = ranges[i];
		for (i++; i < table->ranges.count && ranges[i].start == best.start; i++)
			if (is_better(&symbols[ranges[i].value], &symbols[best.value]))
				best = ranges[i];
		if (symbols[best.value].open_ended) {
			if (best.start < covered_to)
				continue; /* a label inside a function */
			if (i < table->ranges.count && ranges[i].start < best.end)
				best.end = ranges[i].start;
		}
		covered_to = best.end > covered_to ? best.end : covered_to;
		ranges[kept++] = best;
	}
	table->ranges.count = kept;
	range_index_sort(&table->ranges);
}

void symbol_table_release(struct symbol_table *table)
{
	free(table->ranges.items);
	free(table->symbols.items);
	arena_release(&table->arena);
	*table = (struct symbol_table){0};
}
