#include "record/sources/heap/allocator_survey.h"

#include "record/process/procfs.h"
#include "symbols/elf/elf_exports.h"
#include "symbols/elf/elf_symbols.h"
#include "symbols/search/search.h"

#include <unistd.h>

/* Each allocator's own messages begin so. The texts are in two parts, or we would find ourselves.
 */
static const char *const telltales[][3] = {
	{"jemalloc", "<jem", "alloc>: Error in "},
	{"mimalloc", "mima", "lloc: warning: "},
	{"tcmalloc", "src/tcm", "alloc.cc"},
};

static const char *allocator_in(const struct elf_image *image)
{
	const struct elf_section *constants = elf_image_section(image, ".rodata");
	for (size_t i = 0; constants && i < COUNT_OF(telltales); i++) {
		char *text = mem_format("%s%s", telltales[i][1], telltales[i][2]);
		bool found = span_contains(constants->stored, text);
		free(text);
		if (found)
			return telltales[i][0];
	}
	return NULL;
}

static bool find_functions(struct allocator_functions *found, struct elf_image *image,
			   uint32_t type, bool of_program)
{
	struct elf_symbols table = image ? elf_symbols_of(image, type) : (struct elf_symbols){0};
	if (!table.entries.len || (uintptr_t)table.entries.ptr % _Alignof(Elf64_Sym) ||
	    !table.strings.len || table.strings.ptr[table.strings.len - 1])
		return false;
	allocator_functions_find(found, &(struct allocator_symbols){
						(const Elf64_Sym *)table.entries.ptr,
						table.entries.len / sizeof(Elf64_Sym),
						table.strings.ptr, table.strings.len, of_program});
	return true;
}

static bool find_bias(const struct elf_image *image, const struct event_mmap *code, uint64_t *bias)
{
	for (size_t i = 0; i < image->segments.count; i++) {
		const struct elf_segment *segment = &image->segments.items[i];
		*bias = code->start - code->file_offset + segment->file_offset - segment->vaddr;
		if (segment->executable &&
		    segment->file_offset + segment->size > code->file_offset &&
		    segment->file_offset < code->file_offset + (code->end - code->start))
			return true;
	}
	return false;
}

static void add_image(struct allocator_survey *survey, struct search *search,
		      struct elf_image *image, struct allocator_binary *binary)
{
	uint64_t loader_vaddr = elf_exports_vaddr(image, "_r_debug");
	if (loader_vaddr && !image->is_program)
		survey->loader_addr = loader_vaddr + binary->bias;

	struct allocator_functions *functions = &binary->functions;
	struct elf_image *debug_file = NULL;
	/* The C library can be run too, and a static program may have the form of a library. */
	bool is_program = (image->is_program || image->entry_vaddr) &&
			  !span_contains(span_base_name(binary->code.path), ".so");
	bool is_stripped = !find_functions(functions, image, SHT_SYMTAB, is_program);
	if (is_stripped)
		find_functions(functions, image, SHT_DYNSYM, is_program);
	if (is_program && is_stripped && !functions->has_own_names) {
		survey->nameless_allocator = allocator_in(image);
		if (survey->nameless_allocator || !elf_image_section(image, ".interp"))
			debug_file = search_debug_file(search, image);
		survey->has_debug_file =
			find_functions(functions, debug_file, SHT_SYMTAB, true) && functions->count;
	}
	/* Without one it may have no thread pointer, which the runtime reads. */
	if (is_program && !functions->has_c_library && !elf_image_section(image, ".interp") &&
	    image->sections.count)
		functions->count = 0;
	for (size_t i = 0; i < functions->count; i++)
		functions->items[i].name =
			arena_copy(&survey->arena, span_of(functions->items[i].name)).ptr;
	elf_image_free(debug_file);
	if (functions->count)
		ARRAY_PUSH(&survey->binaries, *binary);
}

void allocator_survey_add(struct allocator_survey *survey, pid_t pid, const struct event_mmap *code,
			  const struct symbol_options *options)
{
	if (!code->inode)
		return;
	for (size_t i = 0; i < survey->binaries.count; i++) {
		const struct allocator_binary *known = &survey->binaries.items[i];
		if (known->code.inode == code->inode &&
		    known->code.start - known->code.file_offset == code->start - code->file_offset)
			return;
	}
	struct span path = code->path;
	bool deleted = span_eat_end(&path, " (deleted)");
	struct search search = {options, arena_copy(&survey->arena, path).ptr, .pid = pid};
	struct module_request request = {arena_copy(&survey->arena, code->path).ptr,
					 .inode = code->inode, pid, code->start, code->end};
	struct elf_image *image = search_binary(&search, &request, deleted);
	struct allocator_binary binary = {*code};
	binary.code.path = span_of(search.path);
	if (image && image->is_64_bit && find_bias(image, code, &binary.bias))
		add_image(survey, &search, image, &binary);
	elf_image_free(image);
	search_release(&search);
}

void allocator_survey_add_all(struct allocator_survey *survey, pid_t pid, struct span maps,
			      const struct symbol_options *options)
{
	for (struct procfs_mapping mapping; procfs_next_mapping(&maps, &mapping);)
		if (mapping.executable)
			allocator_survey_add(survey, pid, &mapping.map, options);
}

bool allocator_survey_holds(const struct allocator_survey *survey, struct span maps)
{
	size_t found = 0;
	for (struct procfs_mapping mapping;
	     found < survey->binaries.count && procfs_next_mapping(&maps, &mapping);) {
		const struct event_mmap *code = &survey->binaries.items[found].code;
		found += mapping.executable && mapping.map.start == code->start &&
			 mapping.map.inode == code->inode &&
			 mapping.map.file_offset == code->file_offset;
	}
	return found == survey->binaries.count;
}

void allocator_survey_release(struct allocator_survey *survey)
{
	free(survey->binaries.items);
	arena_release(&survey->arena);
	*survey = (struct allocator_survey){0};
}
