#include "symbols/dwarf/debug_info.h"

#include "symbols/dwarf/debug_functions.h"
#include "symbols/dwarf/debug_lines.h"
#include "symbols/dwarf/debug_names.h"
#include "symbols/dwarf/debug_split.h"
#include "symbols/dwarf/debug_value.h"
#include "symbols/dwarf/rust_path.h"

#include <dwarf.h>

/* Start-up code and assembly have no debug info in any binary. */
#define USUAL_MISSES 4
/* Once units of this size have been looked into, the pages of their files are given back. */
#define MAX_RECENT_BYTES (32 << 20)

struct debug_info {
	struct debug_file file;
	struct range_index code; /* values index the file's units */
	struct debug_splits splits;
	struct debug_paths paths;
	struct rust_paths rust_paths;
	struct arena arena;
	bool damaged, lacks_shared_file, has_bare_names;
	size_t hit_count, miss_count;
	ARRAY(struct debug_unit *) recent;
	size_t recent_bytes;
};

static void adopt_shared_file(struct debug_info *info, struct elf_image *image)
{
	info->lacks_shared_file =
		!image && (elf_image_section(info->file.image, ".gnu_debugaltlink") ||
			   elf_image_section(info->file.image, ".debug_sup"));
	if (!image)
		return;
	info->file.shared = mem_alloc(1, sizeof *info->file.shared);
	*info->file.shared = (struct debug_file){image, false, &info->arena, &info->damaged};
	debug_file_add_all_units(info->file.shared);
}

struct debug_info *debug_info_new(struct elf_image *image, struct elf_image *shared,
				  struct search *search)
{
	if (!elf_image_section(image, ".debug_info")) {
		elf_image_free(shared);
		return NULL;
	}
	struct debug_info *info = mem_zalloc(1, sizeof *info);
	info->file = (struct debug_file){image, false, &info->arena, &info->damaged};
	info->paths.instances = search->options->instances;
	info->splits.search = search;
	info->rust_paths.search = search;
	adopt_shared_file(info, shared);

	/* Not from .debug_aranges, which clang leaves out and rustc leaves incomplete. */
	debug_file_add_all_units(&info->file);
	for (size_t i = 0; i < info->file.units.count; i++) {
		const struct debug_unit *unit = info->file.units.items[i];
		debug_entry_add_ranges(unit, &unit->root, &info->code, i);
	}
	range_index_sort(&info->code);
	/* Every unit that uses an inline function claims the one copy, which is the first's. */
	range_index_drop_repeats(&info->code);
	return info;
}

static void release_file(struct debug_file *file)
{
	for (size_t i = 0; i < file->units.count; i++) {
		debug_functions_free(file->units.items[i]->functions);
		debug_lines_free(file->units.items[i]->lines);
	}
	debug_file_release(file);
}

static void free_file(struct debug_file *file)
{
	if (!file)
		return;
	release_file(file);
	elf_image_free(file->image);
	free(file);
}

void debug_info_free(struct debug_info *info)
{
	if (!info)
		return;
	for (size_t i = 0; i < info->splits.files.count; i++)
		free_file(info->splits.files.items[i]);
	free(info->splits.files.items);
	free_file(info->file.shared);
	release_file(&info->file);
	debug_paths_release(&info->paths);
	rust_paths_release(&info->rust_paths);
	free(info->code.items);
	free(info->recent.items);
	arena_release(&info->arena);
	free(info);
}

static void drop_recent_pages(struct debug_info *info)
{
	const struct debug_file *dropped = NULL;
	for (size_t i = 0; i < info->recent.count; i++) {
		struct debug_unit *unit = info->recent.items[i];
		if (unit->file != dropped)
			elf_image_drop_pages(unit->file->image);
		dropped = unit->file;
		unit->is_recent = false;
	}
	info->recent.count = info->recent_bytes = 0;
}

static struct debug_unit *unit_at(struct debug_info *info, size_t index)
{
	struct debug_unit *unit =
		debug_splits_resolve(&info->splits, info->file.units.items[index]);
	if (unit->is_recent)
		return unit;
	if (info->recent_bytes > MAX_RECENT_BYTES)
		drop_recent_pages(info);
	unit->is_recent = true;
	info->recent_bytes += unit->bytes.len - unit->offset;
	ARRAY_PUSH(&info->recent, unit);
	return unit;
}

/* A line of the called function: where it makes a call itself, or else one of its own rows. */
static struct line_range line_inside(struct debug_unit *unit, const struct debug_function *function,
				     size_t index)
{
	const struct inlined_call *calls = function->calls.items;
	for (size_t i = index + 1;
	     i < function->calls.count && calls[i].caller != CALL_NONE && calls[i].caller >= index;
	     i++)
		if (calls[i].caller == index && calls[i].line)
			return (struct line_range){.file = debug_lines_file(unit, calls[i].file),
						   .line = calls[i].line};
	struct line_range row = {0};
	for (uint64_t at = calls[index].start; at < calls[index].end && !row.line; at = row.end)
		if (!debug_lines_find(unit, at, &row) || row.end <= at)
			break;
	return row;
}

static bool lacks_rust_path(const struct debug_unit *unit, struct span name)
{
	struct span before_generics = span_take(name, span_find_char(name, '<'));
	return unit->root.values[AT_LANGUAGE].number == DW_LANG_Rust && name.len &&
	       !span_starts(name, "_ZN") && !span_starts(name, "_R") &&
	       !span_contains(before_generics, "::");
}

static const char *name_of_call(struct debug_info *info, struct debug_unit *unit,
				struct debug_function *function, size_t index)
{
	struct inlined_call *call = &function->calls.items[index];
	if (call->name)
		return call->name;
	call->name = debug_names_find(&info->paths, unit, call->entry_offset);
	if (lacks_rust_path(unit, span_of(call->name))) {
		struct line_range inside = line_inside(unit->skeleton, function, index);
		struct rust_function bare = {call->name,
					     debug_value_string(unit, unit->root.values[AT_NAME]),
					     inside.file, inside.line};
		if (inside.file)
			call->name = rust_paths_infer(&info->rust_paths, &bare);
		info->has_bare_names = true;
	}
	return call->name;
}

/* Appends the inlined frames, and moves `frame` on to the line of the outermost call. */
static void add_inlined_frames(struct debug_info *info, struct debug_unit *unit,
			       struct debug_function *function, uint64_t elf_vaddr,
			       struct symbol_frame *frame, struct symbol_frames *frames)
{
	const struct range *innermost = range_index_find(&function->call_ranges, elf_vaddr);
	for (uint32_t at = innermost ? innermost->value : CALL_NONE; at != CALL_NONE;) {
		struct inlined_call *call = &function->calls.items[at];
		ARRAY_PUSH(frames,
			   (struct symbol_frame){name_of_call(info, unit, function, at),
						 frame->file, frame->line, .inlined = true});
		frame->file = debug_lines_file(unit->skeleton, call->file);
		frame->line = call->line;
		at = call->caller;
	}
}

void debug_info_frames(struct debug_info *info, uint64_t elf_vaddr, const char *symbol,
		       struct symbol_frames *frames)
{
	/* Assembly has lines and no functions, and a unit's range may span another's code. */
	struct debug_unit *unit = NULL;
	const struct range *code = NULL, *claim = range_index_find(&info->code, elf_vaddr);
	for (; claim && !code; claim = range_index_next(&info->code, claim, elf_vaddr)) {
		struct debug_unit *candidate = unit_at(info, claim->value);
		code = range_index_find(&debug_functions_of(candidate)->code, elf_vaddr);
		unit = code || !unit ? candidate : unit;
	}
	if (!unit) {
		info->miss_count++;
		return;
	}
	info->hit_count++;

	struct symbol_frame frame = {0};
	struct line_range row;
	if (debug_lines_find(unit->skeleton, elf_vaddr, &row))
		frame = (struct symbol_frame){.file = row.file, .line = row.line};
	if (code) {
		struct debug_function *function = debug_functions_read(unit, code->value);
		add_inlined_frames(info, unit, function, elf_vaddr, &frame, frames);
		if (debug_names_improve(&info->paths, unit, symbol))
			frame.name = debug_names_find(&info->paths, unit, function->entry_offset);
		frame.symbol_start = code->start;
	}
	frame.name = frame.name ? frame.name : symbol;
	ARRAY_PUSH(frames, frame);
}

/* For each unit, whether it has code in the range. The caller frees the array. */
static bool *units_with_code(const struct debug_info *info, uint64_t start, uint64_t end)
{
	bool *has_code = mem_zalloc(info->file.units.count, sizeof *has_code);
	for (size_t i = 0; i < info->code.count && info->code.items[i].start < end; i++)
		has_code[info->code.items[i].value] |= info->code.items[i].end > start;
	return has_code;
}

static void list_inlined_in(struct debug_info *info, struct debug_unit *unit,
			    void (*visit)(void *context, const struct code_range *range),
			    void *context)
{
	for (size_t i = 0; i < debug_functions_of(unit)->list.count; i++) {
		struct debug_function *function = debug_functions_read(unit, i);
		for (size_t j = 0; j < function->call_ranges.count; j++) {
			const struct range *code = &function->call_ranges.items[j];
			const char *name = name_of_call(info, unit, function, code->value);
			if (name)
				visit(context,
				      &(struct code_range){code->start, code->end, name, true});
		}
	}
}

void debug_info_list_inlined(struct debug_info *info,
			     void (*visit)(void *context, const struct code_range *range),
			     void *context)
{
	bool *has_code = units_with_code(info, 0, UINT64_MAX);
	for (size_t i = 0; i < info->file.units.count; i++)
		if (has_code[i])
			list_inlined_in(info, unit_at(info, i), visit, context);
	free(has_code);
}

void debug_info_list_lines(struct debug_info *info, uint64_t start, uint64_t end,
			   void (*visit)(void *context, const struct line_range *row),
			   void *context)
{
	bool *has_code = units_with_code(info, start, end);
	for (size_t i = 0; i < info->file.units.count; i++)
		if (has_code[i])
			debug_lines_list(info->file.units.items[i], start, end, visit, context);
	free(has_code);
}

bool debug_info_explain(const struct debug_info *info, struct buffer *out)
{
	const struct debug_splits *splits = &info->splits;
	const char *path = info->file.image->path;
	if (splits->missing_count)
		buffer_printf(out,
			      "%s keeps its debug info in other files, and %s%s %s, so inlined "
			      "functions may be missing.",
			      path, splits->first_missing,
			      splits->missing_count > 1 ? ", among others," : "",
			      splits->first_was_stale ? "is from another build" : "was not found");
	else if (info->lacks_shared_file)
		buffer_printf(
			out,
			"%s shares debug info with other files through dwz, and that part was "
			"not found, so inlined functions may lack names.",
			path);
	else if (info->damaged || elf_image_is_damaged(info->file.image))
		buffer_printf(
			out,
			"The debug info in %s is damaged, so inlined functions and lines may be "
			"missing.",
			path);
	else if (info->has_bare_names)
		buffer_printf(out,
			      "%s has line tables only, so the paths of its inlined functions were "
			      "inferred from the source files.",
			      path);
	else
		return false;
	return true;
}

bool debug_info_lacks_files(const struct debug_info *info)
{
	return info->splits.missing_count || info->lacks_shared_file;
}

bool debug_info_has_bare_names(const struct debug_info *info)
{
	return info->has_bare_names;
}

bool debug_info_is_sparse(const struct debug_info *info)
{
	return info->miss_count > USUAL_MISSES && info->miss_count * 2 > info->hit_count;
}
