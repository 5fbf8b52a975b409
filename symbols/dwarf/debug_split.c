#include "symbols/dwarf/debug_split.h"

#include "symbols/dwarf/debug_value.h"

#include <dwarf.h>

#define INDEX_HEADER_SIZE 16

struct request {
	struct debug_splits *splits;
	struct debug_unit *skeleton, *found;
	bool saw_other_build;
};

static struct debug_file *new_file(const struct debug_unit *skeleton, struct elf_image *image)
{
	struct debug_file *file = mem_alloc(1, sizeof *file);
	*file = (struct debug_file){image, true, skeleton->file->arena, skeleton->file->damaged};
	return file;
}

static struct span package_index(struct elf_image *image)
{
	return elf_image_content(image, elf_image_section(image, ".debug_cu_index"));
}

static uint64_t number_at(struct span index, uint64_t offset, unsigned size)
{
	struct cursor cursor = cursor_at(index, offset);
	return cursor_number(&cursor, size);
}

/* The index is a hash table of ids, then the row number for each slot. Rows count from 1. */
static uint64_t find_row(struct span index, uint64_t slot_count, uint64_t id)
{
	uint64_t mask = slot_count - 1, stride = (id >> 32 & mask) | 1;
	for (uint64_t i = 0, slot = id & mask; i < slot_count; i++, slot = (slot + stride) & mask) {
		uint64_t row = number_at(index, INDEX_HEADER_SIZE + slot_count * 8 + slot * 4, 4);
		if (!row || number_at(index, INDEX_HEADER_SIZE + slot * 8, 8) == id)
			return row;
	}
	return 0;
}

/* Row 0 names a section for each column, and the others say where each unit's part starts. */
static bool find_parts(struct span index, uint64_t id, uint64_t *part)
{
	uint64_t version = number_at(index, 0, 2), column_count = number_at(index, 4, 4);
	uint64_t slot_count = number_at(index, 12, 4), rows = INDEX_HEADER_SIZE + slot_count * 12;
	uint64_t row = rows + column_count * 4 <= index.len ? find_row(index, slot_count, id) : 0;
	for (uint64_t column = 0; row && column < column_count; column++) {
		uint64_t section = number_at(index, rows + column * 4, 4);
		uint64_t start = number_at(index, rows + (row * column_count + column) * 4, 4);
		if (section == DW_SECT_INFO)
			part[DEBUG_INFO] = start;
		else if (section == DW_SECT_ABBREV)
			part[DEBUG_ABBREV] = start;
		else if (section == DW_SECT_STR_OFFSETS)
			part[DEBUG_STR_OFFSETS] = start;
		else if (section == DW_SECT_RNGLISTS && version == 5)
			part[DEBUG_RNGLISTS] = start;
	}
	return row;
}

static bool take_package(void *context, struct elf_image *image)
{
	struct request *request = context;
	if (!package_index(image).len)
		return false;
	request->splits->package = new_file(request->skeleton, image);
	ARRAY_PUSH(&request->splits->files, request->splits->package);
	return true;
}

/* It is named after the binary, or after the debug file, with or without that one's ending. */
static void seek_package(struct request *request)
{
	struct debug_splits *splits = request->splits;
	const struct elf_image *near = request->skeleton->file->image;
	struct span stems[] = {span_of(splits->search->path), span_of(near->path),
			       span_of(near->path)};
	span_eat_end(&stems[2], ".debug");
	for (size_t i = 0; i < COUNT_OF(stems) && !splits->package; i++) {
		if (i && span_equal(stems[i], stems[i - 1]))
			continue;
		char *name = mem_format("%.*s.dwp", SPAN_ARG(stems[i]));
		search_split_file(splits->search, name, NULL, near, take_package, request);
		free(name);
	}
	splits->has_sought_package = true;
}

static void look_in_package(struct request *request)
{
	struct debug_splits *splits = request->splits;
	if (!splits->has_sought_package)
		seek_package(request);
	uint64_t part[DEBUG_SECTION_COUNT] = {0};
	if (splits->package &&
	    find_parts(package_index(splits->package->image), request->skeleton->split_id, part)) {
		uint64_t offset = part[DEBUG_INFO];
		request->found = debug_file_add_unit(splits->package, &offset, part);
	}
}

static bool take_object(void *context, struct elf_image *image)
{
	struct request *request = context;
	struct debug_file *file = new_file(request->skeleton, image);
	debug_file_add_all_units(file);
	for (size_t i = 0; i < file->units.count; i++) {
		struct debug_unit *unit = file->units.items[i];
		if (unit->root_tag && unit->split_id == request->skeleton->split_id)
			request->found = unit;
	}
	if (request->found) {
		ARRAY_PUSH(&request->splits->files, file);
		return true;
	}
	request->saw_other_build |= file->units.count > 0;
	debug_file_release(file);
	free(file);
	return false;
}

struct debug_unit *debug_splits_resolve(struct debug_splits *splits, struct debug_unit *unit)
{
	if (unit->split)
		return unit->split;
	unit->split = unit;
	const char *name = debug_value_string(unit, unit->root.values[AT_SPLIT_NAME]);
	if (!name)
		return unit;

	struct request request = {splits, unit};
	look_in_package(&request);
	if (!request.found)
		search_split_file(splits->search, name,
				  debug_value_string(unit, unit->root.values[AT_FOLDER]),
				  unit->file->image, take_object, &request);
	if (request.found) {
		request.found->skeleton = unit;
		unit->split = request.found;
	} else if (!splits->missing_count++) {
		splits->first_missing = name;
		splits->first_was_stale = request.saw_other_build;
	}
	return unit->split;
}
