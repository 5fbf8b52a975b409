#include "record/sources/async/rust_index.h"

#include "core/base/intmap.h"
#include "core/base/names.h"
#include "demangle/function_name.h"
#include "record/sources/async/rust_names.h"

#include <dwarf.h>
#include <libelf.h>

#define MAX_NESTING 64
#define NO_PARENT UINT32_MAX

/* A namespace's entry in one unit. They are in order of their offsets. */
struct scope {
	Dwarf_Off start, last_child;
	uint32_t parent;
	name_id path;
};

struct function {
	uint64_t start, end;
	Dwarf_Off entry;
};

struct rust_index {
	char *bytes;
	Elf *elf;
	Dwarf *dwarf;

	struct names *paths;
	ARRAY(struct scope) scopes;
	ARRAY(struct function) functions;
	struct intmap vtables; /* from an address to a place in `vtable_types` */
	ARRAY(Dwarf_Off) vtable_types;

	struct names *futures, *coroutines;
	struct intmap labels; /* from a coroutine's name to its label, both in `coroutines` */
	struct buffer text, plain;
};

bool rust_entry_referred(Dwarf_Die *entry, unsigned attribute, Dwarf_Die *referred)
{
	Dwarf_Attribute found;
	return dwarf_formref_die(dwarf_attr(entry, attribute, &found), referred);
}

uint64_t rust_entry_number(Dwarf_Die *entry, unsigned attribute, uint64_t otherwise)
{
	Dwarf_Attribute found;
	Dwarf_Word number;
	return dwarf_formudata(dwarf_attr(entry, attribute, &found), &number) == 0 ? number
										   : otherwise;
}

static struct span path_of(const struct rust_index *index, uint32_t scope)
{
	return scope == NO_PARENT ? SPAN("")
				  : names_text(index->paths, index->scopes.items[scope].path);
}

static void add_in_scope(const struct rust_index *index, uint32_t scope, struct span name,
			 struct buffer *out)
{
	buffer_add(out, path_of(index, scope));
	if (scope != NO_PARENT)
		buffer_add_string(out, "::");
	buffer_add(out, span_cut(&name, '<'));
}

/* Demangled and without generics, until the next call. */
static struct span function_name(struct rust_index *index, Dwarf_Die *function)
{
	Dwarf_Attribute found;
	const char *symbol = dwarf_formstring(dwarf_attr(function, DW_AT_linkage_name, &found));
	index->text.len = index->plain.len = 0;
	function_name_add_frame(&index->text, span_of(symbol), true);
	function_name_add_without_generics(&index->plain, buffer_span(&index->text));
	return buffer_span(&index->plain);
}

/* The body "{async_fn#0}" keeps its state in "{async_fn_env#0}", beside it. */
static void add_coroutine(struct rust_index *index, uint32_t scope, Dwarf_Die *body,
			  struct span name)
{
	struct span body_name = function_name(index, body);
	if (!body_name.len)
		return;
	struct buffer *text = &index->text;
	text->len = 0;
	rust_add_coroutine_label(text, body_name, !span_starts(name, "{async_fn#"));
	name_id label = names_intern(index->coroutines, buffer_span(text));
	intmap_put(&index->labels, names_intern(index->coroutines, body_name), label);

	text->len = 0;
	add_in_scope(index, scope, span_cut(&name, '#'), text);
	buffer_add_string(text, "_env#");
	buffer_add(text, span_cut(&name, '<'));
	intmap_put(&index->labels, names_intern(index->coroutines, buffer_span(text)), label);
}

static void add_function(struct rust_index *index, uint32_t scope, Dwarf_Die *entry)
{
	Dwarf_Addr base, start, end;
	for (ptrdiff_t at = 0; (at = dwarf_ranges(entry, at, &base, &start, &end)) > 0;)
		if (start)
			ARRAY_PUSH(&index->functions,
				   (struct function){start, end, dwarf_dieoffset(entry)});

	Dwarf_Attribute found;
	struct span name = span_of(dwarf_formstring(dwarf_attr(entry, DW_AT_name, &found))), type;
	if (span_starts(name, "{async_"))
		add_coroutine(index, scope, entry, name);
	else if (span_is(span_cut(&name, '<'), "poll") &&
		 rust_polled_type(function_name(index, entry), &type))
		names_intern(index->futures, type);
}

static void add_vtable(struct rust_index *index, Dwarf_Die *variable)
{
	Dwarf_Attribute location;
	Dwarf_Op *operations;
	size_t count;
	Dwarf_Die layout, type;
	if (!span_ends(span_of(dwarf_diename(variable)), "::{vtable}") ||
	    dwarf_getlocation(dwarf_attr(variable, DW_AT_location, &location), &operations,
			      &count) != 0 ||
	    count != 1 || !rust_entry_referred(variable, DW_AT_type, &layout) ||
	    !rust_entry_referred(&layout, DW_AT_containing_type, &type))
		return;
	Dwarf_Addr address = operations->number;
	Dwarf_Attribute indexed;
	if (operations->atom != DW_OP_addr &&
	    (dwarf_getlocation_attr(&location, operations, &indexed) != 0 ||
	     dwarf_formaddr(&indexed, &address) != 0))
		return;
	intmap_put(&index->vtables, address, (uint32_t)index->vtable_types.count);
	ARRAY_PUSH(&index->vtable_types, dwarf_dieoffset(&type));
}

/* Returns the offset of the last entry that lies directly in this scope or in one within it. */
static Dwarf_Off read_scope(struct rust_index *index, Dwarf_Die *parent, uint32_t scope, int depth)
{
	Dwarf_Off last = dwarf_dieoffset(parent);
	Dwarf_Die entry;
	FOR_EACH_CHILD (entry, parent) {
		last = dwarf_dieoffset(&entry);
		int tag = dwarf_tag(&entry);
		if (tag == DW_TAG_subprogram) {
			add_function(index, scope, &entry);
		} else if (tag == DW_TAG_variable && scope == NO_PARENT) {
			add_vtable(index, &entry);
		} else if (tag == DW_TAG_namespace && depth < MAX_NESTING) {
			index->text.len = 0;
			add_in_scope(index, scope, span_of(dwarf_diename(&entry)), &index->text);
			name_id path = names_intern(index->paths, buffer_span(&index->text));
			uint32_t inner = (uint32_t)index->scopes.count;
			ARRAY_PUSH(&index->scopes, (struct scope){last, last, scope, path});
			last = read_scope(index, &entry, inner, depth + 1);
			index->scopes.items[inner].last_child = last;
		}
	}
	return last;
}

static int compare_functions(const void *a, const void *b)
{
	const struct function *first = a, *second = b;
	return (first->start > second->start) - (first->start < second->start);
}

static bool has_compressed_sections(Elf *elf)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		const Elf64_Shdr *header = elf64_getshdr(section);
		if (header && header->sh_flags & SHF_COMPRESSED)
			return true;
	}
	return false;
}

static bool open_dwarf(struct rust_index *index, struct span file)
{
	elf_version(EV_CURRENT);
	index->elf = elf_memory((char *)file.ptr, file.len);
	/* libelf rewrites the headers of what it unpacks, and our mapping is not for writing. */
	if (index->elf && has_compressed_sections(index->elf)) {
		elf_end(index->elf);
		index->bytes = mem_strndup(file.ptr, file.len);
		index->elf = elf_memory(index->bytes, file.len);
	}
	index->dwarf = index->elf ? dwarf_begin_elf(index->elf, DWARF_C_READ, NULL) : NULL;
	return index->dwarf;
}

struct rust_index *rust_index_new(struct module *module)
{
	struct rust_index *index = mem_zalloc(1, sizeof *index);
	index->paths = names_new();
	index->futures = names_new();
	index->coroutines = names_new();
	if (!open_dwarf(index, module_debug_file_bytes(module))) {
		rust_index_free(index);
		return NULL;
	}
	Dwarf_Die unit_entry;
	for (Dwarf_CU *unit = NULL;
	     dwarf_get_units(index->dwarf, unit, &unit, NULL, NULL, &unit_entry, NULL) == 0;)
		if (dwarf_srclang(&unit_entry) == DW_LANG_Rust)
			read_scope(index, &unit_entry, NO_PARENT, 0);
	mem_sort(index->functions.items, index->functions.count, sizeof(struct function),
		 compare_functions);
	return index;
}

void rust_index_free(struct rust_index *index)
{
	if (!index)
		return;
	dwarf_end(index->dwarf);
	elf_end(index->elf);
	free(index->bytes);
	names_free(index->paths);
	names_free(index->futures);
	names_free(index->coroutines);
	free(index->scopes.items);
	free(index->functions.items);
	free(index->vtable_types.items);
	intmap_release(&index->vtables);
	intmap_release(&index->labels);
	buffer_release(&index->text);
	buffer_release(&index->plain);
	free(index);
}

void rust_index_add_path(struct rust_index *index, Dwarf_Die *entry, struct buffer *out)
{
	Dwarf_Off offset = dwarf_dieoffset(entry);
	size_t started =
		SORTED_COUNT(i, index->scopes.count, index->scopes.items[i].start < offset);
	uint32_t scope = started ? (uint32_t)started - 1 : NO_PARENT;
	while (scope != NO_PARENT && index->scopes.items[scope].last_child < offset)
		scope = index->scopes.items[scope].parent;
	add_in_scope(index, scope, span_of(dwarf_diename(entry)), out);
}

void rust_index_visit(struct rust_index *index, const char *path,
		      void (*visit)(void *context, Dwarf_Die *entry), void *context)
{
	name_id wanted = names_find(index->paths, span_of(path));
	for (size_t i = 0; i < index->scopes.count; i++) {
		Dwarf_Die scope, entry;
		if (index->scopes.items[i].path != wanted ||
		    !dwarf_offdie(index->dwarf, index->scopes.items[i].start, &scope))
			continue;
		FOR_EACH_CHILD (entry, &scope)
			visit(context, &entry);
	}
}

static int compare_with_function(const void *key, const void *item)
{
	const struct function *function = item;
	uint64_t address = *(const uint64_t *)key;
	return (address >= function->end) - (address < function->start);
}

bool rust_index_function_at(struct rust_index *index, uint64_t elf_vaddr, Dwarf_Die *function)
{
	const struct function *found =
		index->functions.count
			? bsearch(&elf_vaddr, index->functions.items, index->functions.count,
				  sizeof *found, compare_with_function)
			: NULL;
	return found && dwarf_offdie(index->dwarf, found->entry, function);
}

bool rust_index_vtable_at(struct rust_index *index, uint64_t elf_vaddr, Dwarf_Die *type)
{
	uint32_t at = intmap_get(&index->vtables, elf_vaddr);
	return at != INTMAP_NONE && dwarf_offdie(index->dwarf, index->vtable_types.items[at], type);
}

bool rust_index_is_future(const struct rust_index *index, struct span type_path)
{
	return names_find(index->futures, type_path) != NAME_NONE;
}

const char *rust_index_coroutine_label(const struct rust_index *index, struct span name)
{
	name_id label = intmap_get(&index->labels, names_find(index->coroutines, name));
	return label == INTMAP_NONE ? NULL : names_text(index->coroutines, label).ptr;
}
