#include "symbols/listing.h"

#include "symbols/dwarf/debug_info.h"
#include "symbols/module/module_kinds.h"

struct function_visitor {
	struct module *module;
	void (*visit)(void *context, const struct code_range *range);
	void *context;
};

static struct code_range range_of_symbol(struct module *module, const struct range *symbol)
{
	const char *name =
		module_readable_name(module, symbol_table_name(&module->symbols, symbol));
	return (struct code_range){symbol->start, symbol->end, name};
}

static void visit_inlined(void *context, const struct code_range *stored)
{
	const struct function_visitor *visitor = context;
	struct code_range range = *stored;
	range.name = module_readable_name(visitor->module, stored->name);
	visitor->visit(visitor->context, &range);
}

void listing_functions(struct module *module, bool inlined,
		       void (*visit)(void *context, const struct code_range *range), void *context)
{
	module_lock_names(module);
	module_find(module, 0);
	for (size_t i = 0; i < module->symbols.ranges.count; i++) {
		struct code_range range = range_of_symbol(module, &module->symbols.ranges.items[i]);
		visit(context, &range);
	}
	struct debug_info *info = inlined ? module_debug_info(module) : NULL;
	if (info)
		debug_info_list_inlined(info, visit_inlined,
					&(struct function_visitor){module, visit, context});
	pthread_mutex_unlock(&module->names_lock);
}

void listing_lines(struct module *module, uint64_t start, uint64_t end,
		   void (*visit)(void *context, const struct line_range *row), void *context)
{
	module_lock_names(module);
	struct debug_info *info = module_debug_info(module);
	if (info)
		debug_info_list_lines(info, start, end, visit, context);
	pthread_mutex_unlock(&module->names_lock);
}

bool listing_function_at(struct module *module, uint64_t elf_vaddr, struct code_range *range)
{
	module_lock_names(module);
	const struct range *symbol = module_find(module, elf_vaddr);
	if (symbol)
		*range = range_of_symbol(module, symbol);
	bool found = symbol || module_find_unnamed(module, elf_vaddr, range);
	pthread_mutex_unlock(&module->names_lock);
	return found;
}
