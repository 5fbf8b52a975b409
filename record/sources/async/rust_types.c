#include "record/sources/async/rust_types.h"

#include "core/base/arena.h"
#include "core/base/intmap.h"
#include "record/sources/async/rust_names.h"

#include <dwarf.h>

/* Damaged debug info can make a struct hold itself. */
#define MAX_DEPTH 40

enum {
	HOLDS_UNKNOWN,
	HOLDS_NONE,
	HOLDS_SOME
};

struct rust_types {
	struct rust_index *index;
	struct arena arena;
	struct intmap by_offset;
	ARRAY(struct rust_type *) all;
	struct buffer text;
};

struct rust_types *rust_types_new(struct rust_index *index)
{
	struct rust_types *types = mem_zalloc(1, sizeof *types);
	types->index = index;
	return types;
}

void rust_types_free(struct rust_types *types)
{
	if (!types)
		return;
	arena_release(&types->arena);
	intmap_release(&types->by_offset);
	free(types->all.items);
	buffer_release(&types->text);
	free(types);
}

struct rust_type *rust_type_of(struct rust_types *types, Dwarf_Die *entry)
{
	uint32_t at = intmap_get(&types->by_offset, dwarf_dieoffset(entry));
	if (at != INTMAP_NONE)
		return types->all.items[at];
	struct rust_type *type = arena_alloc(&types->arena, sizeof *type);
	int tag = dwarf_tag(entry);
	*type = (struct rust_type){
		.kind = tag == DW_TAG_pointer_type     ? RUST_POINTER
			: tag == DW_TAG_structure_type ? RUST_STRUCT
						       : RUST_OPAQUE,
		.name = span_of(dwarf_diename(entry)).ptr,
		.size = rust_entry_number(entry, DW_AT_byte_size, sizeof(uint64_t)),
		.alignment = rust_entry_number(entry, DW_AT_alignment, 1),
		.table = types,
		.entry = *entry,
	};
	intmap_put(&types->by_offset, dwarf_dieoffset(entry), (uint32_t)types->all.count);
	ARRAY_PUSH(&types->all, type);
	return type;
}

static struct rust_type *type_referred(struct rust_types *types, Dwarf_Die *entry)
{
	Dwarf_Die type;
	return rust_entry_referred(entry, DW_AT_type, &type) ? rust_type_of(types, &type) : NULL;
}

static bool read_member(struct rust_types *types, Dwarf_Die *member, struct rust_field *field)
{
	*field = (struct rust_field){
		.name = span_of(dwarf_diename(member)).ptr,
		.offset = rust_entry_number(member, DW_AT_data_member_location, 0),
		.type = dwarf_tag(member) == DW_TAG_member ? type_referred(types, member) : NULL,
	};
	return field->type;
}

/* Relative names are relative to where the unit was compiled, as in its line table. */
static const char *declaring_file(struct rust_types *types, Dwarf_Die *entry)
{
	const char *file = dwarf_decl_file(entry);
	Dwarf_Die unit;
	Dwarf_Attribute folder;
	if (!file || file[0] == '/' || !dwarf_diecu(entry, &unit, NULL, NULL) ||
	    !dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &folder)))
		return file;
	types->text.len = 0;
	buffer_printf(&types->text, "%s/%s", dwarf_formstring(&folder), file);
	return arena_copy(&types->arena, buffer_span(&types->text)).ptr;
}

static bool read_variant(struct rust_type *type, Dwarf_Die *variant, struct rust_field *field)
{
	Dwarf_Die member;
	if (dwarf_tag(variant) != DW_TAG_variant || dwarf_child(variant, &member) != 0 ||
	    !read_member(type->table, &member, field))
		return false;
	field->name = field->type->name;
	field->has_tag = dwarf_hasattr(variant, DW_AT_discr_value);
	field->tag = rust_entry_number(variant, DW_AT_discr_value, 0);
	if (type->is_coroutine) {
		field->file = declaring_file(type->table, &member);
		field->line = (uint32_t)rust_entry_number(&member, DW_AT_decl_line, 0);
	}
	return true;
}

static void read_fields(struct rust_type *type)
{
	Dwarf_Die parent = type->entry, child, tag;
	FOR_EACH_CHILD (child, &type->entry) {
		if (dwarf_tag(&child) == DW_TAG_variant_part) {
			type->kind = RUST_ENUM;
			parent = child;
		}
	}
	struct rust_field field;
	if (rust_entry_referred(&parent, DW_AT_discr, &tag) &&
	    read_member(type->table, &tag, &field)) {
		type->tag_offset = field.offset;
		type->tag_size =
			field.type->size < sizeof field.tag ? field.type->size : sizeof field.tag;
	}
	size_t count = 0;
	FOR_EACH_CHILD (child, &parent)
		count++;
	type->fields = arena_alloc(&type->table->arena, count * sizeof field);
	FOR_EACH_CHILD (child, &parent)
		if (type->kind == RUST_ENUM ? read_variant(type, &child, &field)
					    : read_member(type->table, &child, &field))
			type->fields[type->field_count++] = field;
}

struct rust_type *rust_type_complete(struct rust_type *type)
{
	if (type->is_complete)
		return type;
	type->is_complete = true;
	struct rust_types *types = type->table;
	struct span name = span_of(type->name);
	type->is_coroutine =
		span_starts(name, "{async_") && !span_starts(name, "{async_closure_env");
	if (type->kind == RUST_POINTER)
		type->target = type_referred(types, &type->entry);
	else if (type->kind == RUST_STRUCT)
		read_fields(type);

	types->text.len = 0;
	rust_index_add_path(types->index, &type->entry, &types->text);
	struct span path = buffer_span(&types->text);
	type->is_future = type->is_coroutine ||
			  (!rust_type_owns(type) && rust_index_is_future(types->index, path));
	type->label = rust_index_coroutine_label(types->index, path);
	if (!type->label)
		type->label = arena_copy(&types->arena, path).ptr;
	return type;
}

static struct rust_part find_part(struct rust_part whole, const char *text, bool by_type, int depth)
{
	if (!whole.type || depth > MAX_DEPTH || rust_type_complete(whole.type)->kind != RUST_STRUCT)
		return (struct rust_part){0};
	/* A field of its own comes before any that lies deeper. */
	for (int deeper = 0; deeper <= 1; deeper++) {
		for (size_t i = 0; i < whole.type->field_count; i++) {
			const struct rust_field *field = &whole.type->fields[i];
			struct rust_part part = {field->type, whole.offset + field->offset};
			if (deeper)
				part = find_part(part, text, by_type, depth + 1);
			else if (by_type ? !span_starts(span_of(field->type->name), text)
					 : strcmp(field->name, text) != 0)
				continue;
			if (part.type)
				return part;
		}
	}
	return (struct rust_part){0};
}

struct rust_part rust_part_named(struct rust_part whole, const char *field)
{
	return find_part(whole, field, false, 0);
}

struct rust_part rust_part_of_type(struct rust_part whole, const char *type_prefix)
{
	return find_part(whole, type_prefix, true, 0);
}

/* The name of what such a pointer leads to; empty for any other type. */
static struct span owned_name(const struct rust_type *type)
{
	struct span name = span_of(type->name);
	return span_eat(&name, "&mut ") || span_eat(&name, "alloc::boxed::Box<") ? name : SPAN("");
}

bool rust_type_owns(const struct rust_type *type)
{
	return owned_name(type).len;
}

bool rust_type_is_dyn_future(const struct rust_type *type)
{
	struct span name = owned_name(type);
	span_eat(&name, "(");
	return span_starts(name, "dyn core::future::future::Future");
}

struct rust_type *rust_type_slice_item(struct rust_type *type)
{
	if (type->kind != RUST_STRUCT || !span_starts(owned_name(type), "["))
		return NULL;
	struct rust_type *pointer = rust_part_named((struct rust_part){type}, "data_ptr").type;
	return pointer ? rust_type_complete(pointer)->target : NULL;
}

static bool holds_futures(struct rust_type *type, int depth);

static bool is_or_holds_futures(struct rust_type *type, int depth)
{
	return type && (rust_type_complete(type)->is_future || holds_futures(type, depth + 1));
}

static bool holds_futures(struct rust_type *type, int depth)
{
	if (type->holds_futures || depth > MAX_DEPTH)
		return type->holds_futures == HOLDS_SOME;
	type->holds_futures = HOLDS_NONE; /* for a type that leads back to itself */
	bool holds = rust_type_is_dyn_future(rust_type_complete(type));
	if (rust_type_owns(type))
		holds = holds || is_or_holds_futures(type->target, depth) ||
			is_or_holds_futures(rust_type_slice_item(type), depth);
	else
		for (size_t i = 0; i < type->field_count && !holds; i++)
			holds = is_or_holds_futures(type->fields[i].type, depth);
	type->holds_futures = holds ? HOLDS_SOME : HOLDS_NONE;
	return holds;
}

bool rust_type_holds_futures(struct rust_type *type)
{
	return holds_futures(type, 0);
}
