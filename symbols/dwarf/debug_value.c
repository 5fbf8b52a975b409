#include "symbols/dwarf/debug_value.h"

#include <dwarf.h>
#include <stdio.h>

/* What precedes the array of offsets, apart from the length. */
#define STR_OFFSETS_HEADER_SIZE 4
#define RNGLISTS_HEADER_SIZE 8

/* GCC gives each type unit of a .dwo file a section of its own, under the same name. */
static struct elf_section *find_split_units(struct elf_image *image, struct elf_section *first)
{
	struct elf_section *end = image->sections.items + image->sections.count;
	for (struct elf_section *next = first; next < end; next++) {
		if (strcmp(next->name, first->name) != 0)
			continue;
		struct cursor header = cursor_at(elf_image_content(image, next), 0);
		cursor_enter(&header);
		if (cursor_number(&header, 2) < 5 || cursor_byte(&header) != DW_UT_split_type)
			return next;
	}
	return first;
}

struct span debug_file_section(struct debug_file *file, enum debug_section section)
{
	static const char *const names[DEBUG_SECTION_COUNT] = {
		"info",	    "abbrev", "str",	"str_offsets", "line",
		"line_str", "addr",   "ranges", "rnglists",
	};
	if (!file->sections[section].ptr) {
		char name[32];
		snprintf(name, sizeof name, ".debug_%s%s", names[section],
			 file->is_split ? ".dwo" : "");
		struct elf_section *found = elf_image_section(file->image, name);
		if (found && file->is_split && section == DEBUG_INFO)
			found = find_split_units(file->image, found);
		file->sections[section] = elf_image_content(file->image, found);
	}
	return file->sections[section];
}

int debug_form_size(uint64_t form, struct debug_format format)
{
	/* clang-format off */
	switch (form) {
	case DW_FORM_flag_present: case DW_FORM_implicit_const:
		return 0;
	case DW_FORM_data1: case DW_FORM_ref1: case DW_FORM_strx1: case DW_FORM_addrx1:
	case DW_FORM_flag:
		return 1;
	case DW_FORM_data2: case DW_FORM_ref2: case DW_FORM_strx2: case DW_FORM_addrx2:
		return 2;
	case DW_FORM_strx3: case DW_FORM_addrx3:
		return 3;
	case DW_FORM_data4: case DW_FORM_ref4: case DW_FORM_strx4: case DW_FORM_addrx4:
	case DW_FORM_ref_sup4:
		return 4;
	case DW_FORM_data8: case DW_FORM_ref8: case DW_FORM_ref_sig8: case DW_FORM_ref_sup8:
		return 8;
	case DW_FORM_data16:
		return 16;
	case DW_FORM_addr:
		return format.address_size;
	case DW_FORM_ref_addr:
		return format.version == 2 ? format.address_size : format.offset_size;
	case DW_FORM_strp: case DW_FORM_line_strp: case DW_FORM_sec_offset: case DW_FORM_strp_sup:
	case DW_FORM_GNU_strp_alt: case DW_FORM_GNU_ref_alt:
		return format.offset_size;
	}
	/* clang-format on */
	return -1;
}

struct debug_value debug_value_read(struct cursor *cursor, uint64_t form,
				    struct debug_format format)
{
	if (form == DW_FORM_indirect)
		form = cursor_uleb(cursor);
	struct debug_value value = {.form = form};
	int size = debug_form_size(form, format);
	if (size >= 0) {
		value.number = cursor_number(cursor, size);
		return value;
	}
	/* clang-format off */
	switch (form) {
	case DW_FORM_udata: case DW_FORM_ref_udata: case DW_FORM_strx: case DW_FORM_addrx:
	case DW_FORM_loclistx: case DW_FORM_rnglistx:
	case DW_FORM_GNU_addr_index: case DW_FORM_GNU_str_index:
		value.number = cursor_uleb(cursor);
		break;
	case DW_FORM_sdata:
		value.number = cursor_leb128(cursor, true);
		break;
	case DW_FORM_string:
		value.string = cursor_string(cursor);
		break;
	case DW_FORM_block: case DW_FORM_exprloc:
		cursor_skip(cursor, cursor_uleb(cursor));
		break;
	case DW_FORM_block1: case DW_FORM_block2: case DW_FORM_block4:
		size = form == DW_FORM_block1 ? 1 : form == DW_FORM_block2 ? 2 : 4;
		cursor_skip(cursor, cursor_number(cursor, size));
		break;
	default:
		value.form = 0;
		cursor_fail(cursor);
	}
	/* clang-format on */
	return value;
}

static uint64_t table_item(struct debug_file *file, enum debug_section section, uint64_t base,
			   uint64_t index, unsigned size)
{
	struct cursor cursor = cursor_at(debug_file_section(file, section), base + index * size);
	uint64_t item = cursor_number(&cursor, size);
	*file->damaged |= cursor.failed;
	return item;
}

/* A split unit has no attribute for this: its table starts its part of the section. */
static uint64_t table_base(const struct debug_unit *unit, enum debug_attribute attribute,
			   enum debug_section section, unsigned header_size)
{
	if (!unit->file->is_split)
		return unit->root.values[attribute].number;
	unsigned length_size = unit->format.offset_size == 8 ? 12 : 4;
	return unit->part[section] + (unit->format.version >= 5 ? length_size + header_size : 0);
}

static const char *string_in(struct debug_file *file, enum debug_section section, uint64_t offset)
{
	if (!file)
		return NULL;
	const char *string = elf_string(debug_file_section(file, section), offset);
	*file->damaged |= !string;
	return string;
}

const char *debug_value_string(const struct debug_unit *unit, struct debug_value value)
{
	struct debug_file *file = unit->file;
	uint64_t base;
	switch (value.form) {
	case DW_FORM_string:
		return value.string;
	case DW_FORM_strp:
		return string_in(file, DEBUG_STR, value.number);
	case DW_FORM_line_strp:
		return string_in(file, DEBUG_LINE_STR, value.number);
	case DW_FORM_strp_sup:
	case DW_FORM_GNU_strp_alt:
		return string_in(file->shared, DEBUG_STR, value.number);
	case DW_FORM_strx:
	case DW_FORM_strx1 ... DW_FORM_strx4:
	case DW_FORM_GNU_str_index:
		base = table_base(unit, AT_STR_OFFSETS_BASE, DEBUG_STR_OFFSETS,
				  STR_OFFSETS_HEADER_SIZE);
		return string_in(file, DEBUG_STR,
				 table_item(file, DEBUG_STR_OFFSETS, base, value.number,
					    unit->format.offset_size));
	}
	return NULL;
}

/* Addresses need relocating, so those of a split unit stay with its skeleton. */
static uint64_t address_by_index(const struct debug_unit *unit, uint64_t index)
{
	const struct debug_unit *skeleton = unit->skeleton;
	return table_item(skeleton->file, DEBUG_ADDR, skeleton->root.values[AT_ADDR_BASE].number,
			  index, unit->format.address_size);
}

static bool is_address_index(unsigned form)
{
	return form == DW_FORM_addrx || form == DW_FORM_GNU_addr_index ||
	       (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4);
}

uint64_t debug_value_address(const struct debug_unit *unit, struct debug_value value)
{
	if (is_address_index(value.form))
		return address_by_index(unit, value.number);
	return value.form == DW_FORM_addr ? value.number : 0;
}

struct debug_unit *debug_value_entry(struct debug_unit *unit, struct debug_value value,
				     uint64_t *offset)
{
	struct debug_file *file = unit->file;
	*offset = value.number;
	switch (value.form) {
	case DW_FORM_ref1 ... DW_FORM_ref_udata:
		*offset += unit->offset;
		break;
	case DW_FORM_ref_addr:
		*offset += unit->part[DEBUG_INFO];
		break;
	case DW_FORM_GNU_ref_alt:
	case DW_FORM_ref_sup4:
	case DW_FORM_ref_sup8:
		file = file->shared;
		break;
	default:
		return NULL;
	}
	if (!file)
		return NULL;
	if (file == unit->file && *offset >= unit->root_offset && *offset < unit->bytes.len)
		return unit;
	const struct range *range = range_index_find(&file->unit_offsets, *offset);
	*file->damaged |= !range;
	return range ? file->units.items[range->value] : NULL;
}

struct range_list {
	const struct debug_unit *unit;
	struct range_index *index;
	size_t value;
	uint64_t base;
	bool base_is_dead;
};

static void add_range(const struct range_list *list, uint64_t start, uint64_t end)
{
	if (start < end && !debug_address_is_dead(start, list->unit->format))
		range_index_add(list->index, start, end, list->value);
}

static void set_base(struct range_list *list, uint64_t base)
{
	list->base = base;
	list->base_is_dead = debug_address_is_dead(base, list->unit->format);
}

static void add_from_base(const struct range_list *list, uint64_t start, uint64_t end)
{
	if (!list->base_is_dead)
		add_range(list, list->base + start, list->base + end);
}

/* Before DWARF 5. A split unit's lists are in its skeleton's file. */
static void add_pairs(struct range_list *list, uint64_t offset)
{
	const struct debug_unit *unit = list->unit, *skeleton = unit->skeleton;
	unsigned size = unit->format.address_size;
	if (unit != skeleton)
		offset += skeleton->root.values[AT_SPLIT_RANGES_BASE].number;
	struct cursor cursor = cursor_at(debug_file_section(skeleton->file, DEBUG_RANGES), offset);
	for (;;) {
		uint64_t start = cursor_number(&cursor, size), end = cursor_number(&cursor, size);
		if (!start && !end)
			break;
		if (start != (size == 4 ? UINT32_MAX : UINT64_MAX)) {
			add_from_base(list, start, end);
			continue;
		}
		set_base(list, end);
		/* LLVM goes back to absolute addresses in this way. */
		list->base_is_dead &= end != 0;
	}
	*unit->file->damaged |= cursor.failed;
}

/* False at the end of the list. */
static bool add_list_item(struct range_list *list, struct cursor *cursor)
{
	const struct debug_unit *unit = list->unit;
	unsigned kind = cursor_byte(cursor), size = unit->format.address_size;
	uint64_t start;
	switch (kind) {
	case DW_RLE_end_of_list:
		return false;
	case DW_RLE_base_addressx:
		set_base(list, address_by_index(unit, cursor_uleb(cursor)));
		break;
	case DW_RLE_base_address:
		set_base(list, cursor_number(cursor, size));
		break;
	case DW_RLE_offset_pair:
		start = cursor_uleb(cursor);
		add_from_base(list, start, cursor_uleb(cursor));
		break;
	case DW_RLE_startx_endx:
		start = address_by_index(unit, cursor_uleb(cursor));
		add_range(list, start, address_by_index(unit, cursor_uleb(cursor)));
		break;
	case DW_RLE_startx_length:
		start = address_by_index(unit, cursor_uleb(cursor));
		add_range(list, start, start + cursor_uleb(cursor));
		break;
	case DW_RLE_start_end:
		start = cursor_number(cursor, size);
		add_range(list, start, cursor_number(cursor, size));
		break;
	case DW_RLE_start_length:
		start = cursor_number(cursor, size);
		add_range(list, start, start + cursor_uleb(cursor));
		break;
	default:
		cursor_fail(cursor);
	}
	return true;
}

static void add_list(struct range_list *list, struct debug_value value)
{
	const struct debug_unit *unit = list->unit;
	uint64_t offset = unit->part[DEBUG_RNGLISTS] + value.number;
	if (value.form == DW_FORM_rnglistx) {
		uint64_t base =
			table_base(unit, AT_RNGLISTS_BASE, DEBUG_RNGLISTS, RNGLISTS_HEADER_SIZE);
		offset = base + table_item(unit->file, DEBUG_RNGLISTS, base, value.number,
					   unit->format.offset_size);
	}
	struct cursor cursor = cursor_at(debug_file_section(unit->file, DEBUG_RNGLISTS), offset);
	while (add_list_item(list, &cursor))
		continue;
	*unit->file->damaged |= cursor.failed;
}

void debug_entry_add_ranges(const struct debug_unit *unit, const struct debug_entry *entry,
			    struct range_index *index, size_t value)
{
	struct range_list list = {unit, index, value, unit->skeleton->base_address};
	struct debug_value ranges = entry->values[AT_RANGES], high = entry->values[AT_HIGH_PC];
	if (ranges.form && unit->format.version >= 5) {
		add_list(&list, ranges);
	} else if (ranges.form) {
		add_pairs(&list, ranges.number);
	} else if (high.form) {
		uint64_t low = debug_value_address(unit, entry->values[AT_LOW_PC]);
		bool is_address = high.form == DW_FORM_addr || is_address_index(high.form);
		add_range(&list, low,
			  is_address ? debug_value_address(unit, high) : low + high.number);
	}
}
