#include "symbols/dwarf/debug_names.h"

#include "core/base/bounds.h"
#include "demangle/function_name.h"
#include "symbols/dwarf/debug_functions.h"
#include "symbols/dwarf/debug_value.h"

#include <dwarf.h>

/* Damaged entries can refer to each other in a circle. */
#define MAX_ORIGINS 16
#define MAX_SCOPES 64

/* What an entry and those that it refers to say. The last of them lies in the true scope. */
struct declaration {
	const char *name, *linkage_name;
	unsigned tag;
	struct debug_unit *unit;
	uint64_t offset;
};

static struct declaration find_declaration(struct debug_unit *unit, uint64_t offset)
{
	struct declaration found = {.unit = unit, .offset = offset};
	for (int i = 0; i < MAX_ORIGINS && unit && !found.linkage_name; i++) {
		struct cursor cursor = cursor_at(unit->bytes, offset);
		const struct debug_shape *shape = debug_entry_begin(unit, &cursor);
		if (!shape) {
			*unit->file->damaged = true;
			break;
		}
		struct debug_entry entry;
		debug_entry_read(unit, shape, &cursor, &entry);
		const char *name = debug_value_string(unit, entry.values[AT_NAME]);
		found = (struct declaration){
			found.name ? found.name : name,
			debug_value_string(unit, entry.values[AT_LINKAGE_NAME]),
			shape->tag,
			unit,
			offset,
		};
		unit = debug_value_entry(unit, entry.values[AT_ORIGIN], &offset);
	}
	return found;
}

static bool has_scopes(const struct debug_unit *unit)
{
	uint64_t language = unit->root.values[AT_LANGUAGE].number;
	return language != DW_LANG_C89 && language != DW_LANG_C && language != DW_LANG_C99 &&
	       language != DW_LANG_C11 && language != DW_LANG_Go;
}

static void add_part(struct buffer *path, const struct declaration *part, const char *inner)
{
	if (part->linkage_name && part->tag == DW_TAG_subprogram)
		function_name_add_frame(path, span_of(part->linkage_name), true);
	else if (part->name)
		buffer_add_string(path, part->name);
	else if (part->tag == DW_TAG_namespace)
		buffer_add_string(path, "(anonymous namespace)");
	else if (span_starts(span_of(inner), "operator()"))
		buffer_add_string(path, "{lambda}");
	else
		buffer_add_string(path, "{unnamed type}");
}

static const char *make_path(struct declaration function)
{
	struct declaration parts[MAX_SCOPES] = {function};
	size_t count = 1;
	for (; count < MAX_SCOPES; count++) {
		const struct declaration *inner = &parts[count - 1];
		if (inner->linkage_name && inner->tag == DW_TAG_subprogram)
			break;
		uint64_t scope = debug_functions_scope_of(inner->unit, inner->offset);
		if (!scope)
			break;
		parts[count] = find_declaration(inner->unit, scope);
	}
	struct buffer path = {0};
	while (count-- && path.len < MAX_NAME_BYTES) {
		add_part(&path, &parts[count], count ? parts[count - 1].name : NULL);
		buffer_add_string(&path, count ? "::" : "");
	}
	const char *kept = arena_copy(function.unit->file->arena, buffer_span(&path)).ptr;
	buffer_release(&path);
	return kept;
}

const char *debug_names_find(struct debug_paths *paths, struct debug_unit *unit,
			     uint64_t entry_offset)
{
	struct declaration function = find_declaration(unit, entry_offset);
	if (function.linkage_name || !function.name || !has_scopes(unit) ||
	    !has_scopes(function.unit))
		return function.linkage_name ? function.linkage_name : function.name;

	uint64_t key = (uintptr_t)function.unit->bytes.ptr + function.offset;
	uint32_t index = intmap_get(&paths->by_entry, key);
	if (index == INTMAP_NONE) {
		const char *path = make_path(function);
		index = paths->list.count;
		intmap_put(&paths->by_entry, key, index);
		ARRAY_PUSH(&paths->list, path);
	}
	return paths->list.items[index];
}

void debug_paths_release(struct debug_paths *paths)
{
	intmap_release(&paths->by_entry);
	free(paths->list.items);
}
