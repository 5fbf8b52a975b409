#include "symbols/dwarf/debug_unit.h"

#include "symbols/dwarf/debug_value.h"

#include <dwarf.h>
#include <stdio.h>

/* By code. Compilers number them from 1 without gaps. */
struct debug_shapes {
	struct debug_shape *items;
	size_t count;
	size_t capacity;
};

struct attribute {
	uint64_t name, form, constant;
};

static inline bool next_attribute(struct cursor *list, struct attribute *attribute)
{
	attribute->name = cursor_uleb(list);
	attribute->form = cursor_uleb(list);
	attribute->constant =
		attribute->form == DW_FORM_implicit_const ? cursor_leb128(list, true) : 0;
	return attribute->form;
}

/* False at the end of the table. */
static bool read_shape(struct cursor *table, struct debug_shape *shape)
{
	*shape = (struct debug_shape){.code = cursor_uleb(table)};
	if (!shape->code)
		return false;
	shape->tag = cursor_uleb(table);
	shape->has_children = cursor_byte(table);
	shape->attributes = *table;
	for (struct attribute attribute; next_attribute(table, &attribute);)
		shape->has_code |= attribute.name == DW_AT_low_pc || attribute.name == DW_AT_ranges;
	return !table->failed;
}

static void measure_shape(struct debug_shape *shape, struct debug_format format)
{
	struct cursor list = shape->attributes;
	for (struct attribute attribute; next_attribute(&list, &attribute);) {
		int size = debug_form_size(attribute.form, format);
		if (size < 0)
			return;
		shape->fixed_size += size;
	}
	shape->has_fixed_size = true;
}

static struct cursor shape_table(const struct debug_unit *unit)
{
	return cursor_at(debug_file_section(unit->file, DEBUG_ABBREV), unit->shapes_offset);
}

static int compare_codes(const void *a, const void *b)
{
	uint64_t code_a = ((const struct debug_shape *)a)->code;
	uint64_t code_b = ((const struct debug_shape *)b)->code;
	return (code_a > code_b) - (code_a < code_b);
}

/* Units often share one table. */
static struct debug_shapes *load_shapes(struct debug_unit *unit)
{
	struct debug_file *file = unit->file;
	struct debug_format format = unit->format;
	uint64_t key = unit->shapes_offset << 16 | format.version << 8 | format.address_size << 4 |
		       format.offset_size;
	uint32_t index = intmap_get(&file->shapes_by_offset, key);
	if (index != INTMAP_NONE)
		return file->shapes.items[index];

	struct debug_shapes *shapes = mem_zalloc(1, sizeof *shapes);
	struct cursor table = shape_table(unit);
	for (struct debug_shape shape; read_shape(&table, &shape);) {
		measure_shape(&shape, format);
		ARRAY_PUSH(shapes, shape);
	}
	mem_sort(shapes->items, shapes->count, sizeof *shapes->items, compare_codes);
	intmap_put(&file->shapes_by_offset, key, file->shapes.count);
	ARRAY_PUSH(&file->shapes, shapes);
	return shapes;
}

const struct debug_shape *debug_entry_begin(struct debug_unit *unit, struct cursor *cursor)
{
	uint64_t code = cursor_uleb(cursor);
	if (!code)
		return NULL;
	if (!unit->shapes)
		unit->shapes = load_shapes(unit);
	const struct debug_shapes *shapes = unit->shapes;
	if (code <= shapes->count && shapes->items[code - 1].code == code)
		return &shapes->items[code - 1];
	const struct debug_shape *shape = NULL, wanted = {code};
	if (shapes->count)
		shape = bsearch(&wanted, shapes->items, shapes->count, sizeof wanted,
				compare_codes);
	if (!shape)
		cursor_fail(cursor);
	return shape;
}

void debug_entry_skip(const struct debug_unit *unit, const struct debug_shape *shape,
		      struct cursor *cursor)
{
	if (shape->has_fixed_size) {
		cursor_skip(cursor, shape->fixed_size);
		return;
	}
	struct cursor list = shape->attributes;
	for (struct attribute attribute; next_attribute(&list, &attribute);) {
		int size = debug_form_size(attribute.form, unit->format);
		if (size >= 0)
			cursor_skip(cursor, size);
		else
			debug_value_read(cursor, attribute.form, unit->format);
	}
}

static enum debug_attribute attribute_of(uint64_t name)
{
	/* clang-format off */
	switch (name) {
	case DW_AT_name: return AT_NAME;
	case DW_AT_linkage_name: case DW_AT_MIPS_linkage_name: return AT_LINKAGE_NAME;
	case DW_AT_abstract_origin: case DW_AT_specification: return AT_ORIGIN;
	case DW_AT_low_pc: return AT_LOW_PC;
	case DW_AT_high_pc: return AT_HIGH_PC;
	case DW_AT_ranges: return AT_RANGES;
	case DW_AT_call_file: return AT_CALL_FILE;
	case DW_AT_call_line: return AT_CALL_LINE;
	case DW_AT_decl_file: return AT_DECL_FILE;
	case DW_AT_decl_line: return AT_DECL_LINE;
	case DW_AT_decl_column: return AT_DECL_COLUMN;
	case DW_AT_language: return AT_LANGUAGE;
	case DW_AT_stmt_list: return AT_LINE_TABLE;
	case DW_AT_comp_dir: return AT_FOLDER;
	case DW_AT_dwo_name: case DW_AT_GNU_dwo_name: return AT_SPLIT_NAME;
	case DW_AT_GNU_dwo_id: return AT_SPLIT_ID;
	case DW_AT_addr_base: case DW_AT_GNU_addr_base: return AT_ADDR_BASE;
	case DW_AT_str_offsets_base: return AT_STR_OFFSETS_BASE;
	case DW_AT_rnglists_base: return AT_RNGLISTS_BASE;
	case DW_AT_GNU_ranges_base: return AT_SPLIT_RANGES_BASE;
	}
	/* clang-format on */
	return AT_OTHER;
}

void debug_entry_read(const struct debug_unit *unit, const struct debug_shape *shape,
		      struct cursor *cursor, struct debug_entry *entry)
{
	*entry = (struct debug_entry){0};
	struct cursor list = shape->attributes;
	for (struct attribute attribute; next_attribute(&list, &attribute);) {
		struct debug_value value = debug_value_read(cursor, attribute.form, unit->format);
		if (attribute.form == DW_FORM_implicit_const)
			value.number = attribute.constant;
		entry->values[attribute_of(attribute.name)] = value;
	}
}

/* Returns the unit's type. */
static unsigned read_header(struct debug_unit *unit, struct cursor *cursor)
{
	struct debug_format *format = &unit->format;
	unsigned version = cursor_number(cursor, 2), type = DW_UT_compile;
	if (version >= 5) {
		type = cursor_byte(cursor);
		format->address_size = cursor_byte(cursor);
	}
	unit->shapes_offset = unit->part[DEBUG_ABBREV] + cursor_number(cursor, format->offset_size);
	if (version < 5)
		format->address_size = cursor_byte(cursor);
	if (type == DW_UT_skeleton || type == DW_UT_split_compile)
		unit->split_id = cursor_number(cursor, sizeof unit->split_id);
	if (version < 2 || version > 5 || (format->address_size != 4 && format->address_size != 8))
		cursor_fail(cursor);
	format->version = version;
	return type;
}

/* Most units are never needed, so this does not keep the table of shapes. */
static void read_root(struct debug_unit *unit, struct cursor *cursor)
{
	unit->root_offset = debug_unit_offset_of(unit, cursor);
	uint64_t code = cursor_uleb(cursor);
	struct cursor table = shape_table(unit);
	struct debug_shape shape;
	do {
		if (!read_shape(&table, &shape)) {
			cursor_fail(cursor);
			return;
		}
	} while (shape.code != code);
	unit->root_tag = shape.tag;
	debug_entry_read(unit, &shape, cursor, &unit->root);
	if (unit->root.values[AT_SPLIT_ID].form)
		unit->split_id = unit->root.values[AT_SPLIT_ID].number;
	if (!unit->file->is_split)
		unit->base_address = debug_value_address(unit, unit->root.values[AT_LOW_PC]);
}

struct debug_unit *debug_file_add_unit(struct debug_file *file, uint64_t *offset,
				       const uint64_t *part)
{
	struct span section = debug_file_section(file, DEBUG_INFO);
	struct cursor cursor = cursor_at(section, *offset);
	struct debug_unit *unit = arena_alloc(file->arena, sizeof *unit);
	*unit = (struct debug_unit){file, .offset = *offset, .skeleton = unit};
	if (part)
		memcpy(unit->part, part, sizeof unit->part);
	unit->format.offset_size = cursor_enter(&cursor);
	*offset = (const char *)cursor.end - section.ptr;
	unit->bytes = span_take(section, *offset);

	unsigned type = read_header(unit, &cursor);
	if (type != DW_UT_type && type != DW_UT_split_type && !cursor.failed)
		read_root(unit, &cursor);
	if (cursor.failed) {
		*file->damaged = true;
		return NULL;
	}
	ARRAY_PUSH(&file->units, unit);
	return unit;
}

void debug_file_add_all_units(struct debug_file *file)
{
	size_t size = debug_file_section(file, DEBUG_INFO).len;
	for (uint64_t offset = 0; offset < size;) {
		const struct debug_unit *unit = debug_file_add_unit(file, &offset, NULL);
		if (!unit)
			break;
		if (unit->root_tag)
			range_index_add(&file->unit_offsets, unit->root_offset, offset,
					file->units.count - 1);
	}
	range_index_sort(&file->unit_offsets);
}

void debug_file_release(struct debug_file *file)
{
	for (size_t i = 0; i < file->shapes.count; i++) {
		free(file->shapes.items[i]->items);
		free(file->shapes.items[i]);
	}
	free(file->shapes.items);
	intmap_release(&file->shapes_by_offset);
	free(file->unit_offsets.items);
	free(file->units.items);
}
