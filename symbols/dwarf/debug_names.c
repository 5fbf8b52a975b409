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
	uint64_t file, position; /* in the source; the second orders lines and columns */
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
			entry.values[AT_DECL_FILE].form ? entry.values[AT_DECL_FILE].number
							: found.file,
			found.position ? found.position
				       : entry.values[AT_DECL_LINE].number << 32 |
						 (uint32_t)entry.values[AT_DECL_COLUMN].number,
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

/* Which of the unnamed types in its scope it is, in the order of the source. The number that GCC
 * mangles is not in the debug info, and a line would change with every edit above it. */
static size_t number_of_lambda(const struct declaration *lambda)
{
	const struct range_index *scopes = &debug_functions_of(lambda->unit)->scopes;
	size_t own = range_index_count_started(scopes, lambda->offset + 1), number = 1;
	size_t parent = own ? scopes->items[own - 1].value : SIZE_MAX;
	uint64_t end = parent == SIZE_MAX ? UINT64_MAX : scopes->items[parent].end;
	for (size_t i = parent + 1; i < scopes->count && scopes->items[i].start < end; i++) {
		if (scopes->items[i].value != parent)
			continue;
		struct declaration other =
			find_declaration(lambda->unit, scopes->items[i].start - 1);
		number += other.tag == lambda->tag && !other.name &&
			  (other.position != lambda->position ? other.position < lambda->position
							      : other.offset < lambda->offset);
	}
	return number;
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
		buffer_printf(path, "{lambda#%zu}", number_of_lambda(part));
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

/* Rust's legacy mangling has a hash where the generic arguments would be. */
static const char *make_instance(struct declaration function)
{
	struct span name = span_of(function.name);
	struct span arguments = span_drop(name, span_find_char(name, '<'));
	if (!arguments.len)
		return function.linkage_name;
	struct buffer text = {0};
	function_name_add_frame(&text, span_of(function.linkage_name), true);
	buffer_printf(&text, "::%.*s", SPAN_ARG(arguments));
	const char *kept = arena_copy(function.unit->file->arena, buffer_span(&text)).ptr;
	buffer_release(&text);
	return kept;
}

static bool is_openmp_body(const char *name)
{
	return span_starts(span_of(name), ".omp_outlined.");
}

static void weigh_owner(const struct declaration *body, uint64_t offset, struct declaration *best)
{
	struct declaration next = find_declaration(body->unit, offset);
	if (next.tag == DW_TAG_subprogram && next.name && next.name[0] != '.' &&
	    !span_starts(span_of(next.name), "operator()") && next.file == body->file &&
	    next.position <= body->position && next.position > best->position)
		*best = next;
}

/* Before version 17, clang names the body of a parallel region after nothing. It belongs to the
 * last function that starts before it in the source, and gets the name that later ones give. */
static const char *make_openmp_body(struct declaration body)
{
	const struct debug_functions *functions = debug_functions_of(body.unit);
	struct declaration owner = {0};
	for (size_t i = 0; i < functions->list.count; i++)
		weigh_owner(&body, functions->list.items[i].entry_offset, &owner);
	for (size_t i = 0; i < functions->scopes.count; i++)
		weigh_owner(&body, functions->scopes.items[i].start - 1, &owner);
	if (!owner.name)
		return body.name;
	struct buffer text = {0};
	buffer_printf(&text, "%s.omp_outlined%s",
		      owner.linkage_name ? owner.linkage_name : owner.name,
		      span_contains(span_of(body.name), "_debug__") ? "_debug__" : "");
	const char *kept = arena_copy(body.unit->file->arena, buffer_span(&text)).ptr;
	buffer_release(&text);
	return kept;
}

static bool hides_instance(const struct debug_paths *paths, const struct debug_unit *unit,
			   const char *symbol)
{
	return paths->instances && unit->root.values[AT_LANGUAGE].number == DW_LANG_Rust &&
	       span_starts(span_of(symbol), "_ZN");
}

bool debug_names_improve(const struct debug_paths *paths, const struct debug_unit *unit,
			 const char *symbol)
{
	return !symbol || is_openmp_body(symbol) || hides_instance(paths, unit, symbol);
}

const char *debug_names_find(struct debug_paths *paths, struct debug_unit *unit,
			     uint64_t entry_offset)
{
	struct declaration function = find_declaration(unit, entry_offset);
	const char *(*make)(struct declaration function);
	if (is_openmp_body(function.name))
		make = make_openmp_body;
	else if (hides_instance(paths, unit, function.linkage_name))
		make = make_instance;
	else if (!function.linkage_name && function.name && has_scopes(unit) &&
		 has_scopes(function.unit))
		make = make_path;
	else
		return function.linkage_name ? function.linkage_name : function.name;

	uint64_t key = (uintptr_t)function.unit->bytes.ptr + function.offset;
	uint32_t index = intmap_get(&paths->by_entry, key);
	if (index == INTMAP_NONE) {
		const char *path = make(function);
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
