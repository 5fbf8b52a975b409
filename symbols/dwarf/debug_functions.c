#include "symbols/dwarf/debug_functions.h"

#include "symbols/dwarf/debug_value.h"

#include <dwarf.h>

#define NO_SCOPE SIZE_MAX
/* Stands for the caller of everything in a nested function, which has a body of its own. */
#define IN_NESTED_FUNCTION (CALL_NONE - 1)

static bool is_scope(unsigned tag)
{
	return tag == DW_TAG_namespace || tag == DW_TAG_structure_type ||
	       tag == DW_TAG_class_type || tag == DW_TAG_union_type ||
	       tag == DW_TAG_enumeration_type || tag == DW_TAG_subprogram || tag == DW_TAG_module;
}

static void add_function(struct debug_unit *unit, const struct debug_shape *shape,
			 struct cursor *cursor, uint64_t offset)
{
	struct debug_functions *functions = unit->functions;
	struct debug_entry entry;
	size_t range_count = functions->code.count;
	debug_entry_read(unit, shape, cursor, &entry);
	debug_entry_add_ranges(unit, &entry, &functions->code, functions->list.count);
	if (functions->code.count > range_count)
		ARRAY_PUSH(&functions->list, (struct debug_function){offset});
}

/* Functions lie in namespaces, in types and in other functions, so nothing can be jumped over. */
static void walk_unit(struct debug_unit *unit)
{
	struct range_index *scopes = &unit->functions->scopes;
	ARRAY(size_t) outer = {0}; /* for each open entry, the scope that was current before it */
	size_t current = NO_SCOPE;
	struct cursor cursor = cursor_at(unit->bytes, unit->root_offset);
	while (cursor_left(&cursor)) {
		uint64_t offset = debug_unit_offset_of(unit, &cursor);
		const struct debug_shape *shape = debug_entry_begin(unit, &cursor);
		if (!shape) {
			size_t before = outer.count ? outer.items[--outer.count] : current;
			if (before != current)
				scopes->items[current].end = offset;
			current = before;
			continue;
		}
		if (shape->has_code && shape->tag == DW_TAG_subprogram)
			add_function(unit, shape, &cursor, offset);
		else
			debug_entry_skip(unit, shape, &cursor);
		if (!shape->has_children)
			continue;
		ARRAY_PUSH(&outer, current);
		if (is_scope(shape->tag)) {
			range_index_add(scopes, offset + 1, unit->bytes.len, current);
			current = scopes->count - 1;
		}
	}
	*unit->file->damaged |= cursor.failed;
	free(outer.items);
}

struct debug_functions *debug_functions_of(struct debug_unit *unit)
{
	if (!unit->functions) {
		unit->functions = mem_zalloc(1, sizeof *unit->functions);
		walk_unit(unit);
		range_index_sort(&unit->functions->code);
	}
	return unit->functions;
}

void debug_functions_free(struct debug_functions *functions)
{
	if (!functions)
		return;
	for (size_t i = 0; i < functions->list.count; i++) {
		free(functions->list.items[i].calls.items);
		free(functions->list.items[i].call_ranges.items);
	}
	free(functions->list.items);
	free(functions->code.items);
	free(functions->scopes.items);
	free(functions);
}

static uint32_t add_call(struct debug_unit *unit, struct debug_function *function,
			 const struct debug_entry *entry, struct inlined_call call)
{
	call.file =
		entry->values[AT_CALL_FILE].form ? entry->values[AT_CALL_FILE].number : UINT32_MAX;
	call.line = entry->values[AT_CALL_LINE].number;
	size_t first = function->call_ranges.count;
	debug_entry_add_ranges(unit, entry, &function->call_ranges, function->calls.count);
	if (first < function->call_ranges.count) {
		call.start = function->call_ranges.items[first].start;
		call.end = function->call_ranges.items[first].end;
	}
	ARRAY_PUSH(&function->calls, call);
	return function->calls.count - 1;
}

static void read_body(struct debug_unit *unit, struct debug_function *function)
{
	ARRAY(uint32_t) callers = {0}; /* for the children of each open entry */
	struct cursor cursor = cursor_at(unit->bytes, function->entry_offset);
	do {
		uint64_t offset = debug_unit_offset_of(unit, &cursor);
		const struct debug_shape *shape = debug_entry_begin(unit, &cursor);
		if (!shape) {
			callers.count -= callers.count > 0;
			continue;
		}
		uint32_t caller = callers.count ? callers.items[callers.count - 1] : CALL_NONE;
		if (shape->tag == DW_TAG_subprogram && callers.count)
			caller = IN_NESTED_FUNCTION;
		if (shape->tag == DW_TAG_inlined_subroutine && caller != IN_NESTED_FUNCTION) {
			struct debug_entry entry;
			debug_entry_read(unit, shape, &cursor, &entry);
			caller = add_call(unit, function, &entry,
					  (struct inlined_call){offset, .caller = caller});
		} else {
			debug_entry_skip(unit, shape, &cursor);
		}
		if (shape->has_children)
			ARRAY_PUSH(&callers, caller);
	} while (callers.count && cursor_left(&cursor));
	free(callers.items);
	range_index_sort(&function->call_ranges);
}

struct debug_function *debug_functions_read(struct debug_unit *unit, size_t index)
{
	struct debug_function *function = &debug_functions_of(unit)->list.items[index];
	if (!function->is_read)
		read_body(unit, function);
	function->is_read = true;
	return function;
}

uint64_t debug_functions_scope_of(struct debug_unit *unit, uint64_t entry_offset)
{
	const struct range_index *scopes = &debug_functions_of(unit)->scopes;
	size_t at = range_index_count_started(scopes, entry_offset) - 1;
	while (at != NO_SCOPE && scopes->items[at].end <= entry_offset)
		at = scopes->items[at].value;
	return at == NO_SCOPE ? 0 : scopes->items[at].start - 1;
}
