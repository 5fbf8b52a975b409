#include "symbols/module/module.h"

#include "demangle/function_name.h"
#include "symbols/dwarf/debug_info.h"
#include "symbols/elf/plt.h"
#include "symbols/module/module_kinds.h"

struct module *module_new(size_t size, const struct module_methods *methods, enum module_kind kind,
			  const char *path, const struct symbol_options *options)
{
	struct module *module = mem_zalloc(1, size);
	module->methods = methods;
	module->kind = kind;
	module->path = mem_strdup(path);
	module->options = options;
	module->strings = names_new();
	pthread_mutex_init(&module->names_lock, NULL);
	return module;
}

void module_free(struct module *module)
{
	module->methods->release(module);
	elf_image_free(module->image);
	symbol_table_release(&module->symbols);
	pthread_mutex_destroy(&module->names_lock);
	names_free(module->strings);
	intmap_release(&module->readable_names);
	buffer_release(&module->scratch);
	free(module->path);
	free(module);
}

enum module_kind module_kind(const struct module *module)
{
	return module->kind;
}

uint32_t module_index(const struct module *module)
{
	return module->index;
}

const char *module_path(const struct module *module)
{
	return module->path;
}

const struct build_id *module_build_id(const struct module *module)
{
	return &module->build_id;
}

unsigned module_machine(const struct module *module)
{
	return module->image ? module->image->machine : 0;
}

/* A mapping starts on a page boundary, which may lie in the segment before the code. So an offset
 * belongs to the first executable segment that does not end before it. */
uint64_t module_elf_vaddr(const struct module *module, uint64_t file_offset)
{
	const struct elf_image *image = module->image;
	const struct elf_segment *best = NULL;
	for (size_t i = 0; image && i < image->segments.count; i++) {
		const struct elf_segment *segment = &image->segments.items[i];
		if (file_offset >= segment->file_offset + segment->size)
			continue;
		if (segment->executable || (!best && file_offset >= segment->file_offset))
			best = segment;
		if (segment->executable)
			break;
	}
	return best ? file_offset - best->file_offset + best->vaddr : file_offset;
}

struct span module_code(const struct module *module, uint64_t elf_vaddr)
{
	const struct elf_segment *segment =
		module->image ? elf_image_code_segment(module->image, elf_vaddr) : NULL;
	return segment ? span_drop(segment->stored, elf_vaddr - segment->vaddr) : SPAN("");
}

struct span module_file_bytes(const struct module *module)
{
	return module->image && elf_image_has_code(module->image) ? module->image->bytes : SPAN("");
}

uint64_t module_entry_vaddr(const struct module *module)
{
	struct span name = span_base_name(span_of(module->path));
	/* Old linkers give a library the start of its code as an entry that is never used. */
	bool is_run = module->kind == MODULE_FILE && module->image &&
		      (module->image->is_program || span_starts(name, "ld") ||
		       !span_contains(name, ".so"));
	return is_run ? module->image->entry_vaddr : 0;
}

struct span module_plt_at(const struct module *module, uint64_t elf_vaddr, size_t *offset)
{
	const struct elf_section *section =
		module->image ? plt_section_at(module->image, elf_vaddr) : NULL;
	*offset = section ? elf_vaddr - section->vaddr : 0;
	return section ? section->stored : SPAN("");
}

const char *module_readable_name(struct module *module, const char *stored)
{
	name_id id = intmap_get(&module->readable_names, (uintptr_t)stored);
	if (id == INTMAP_NONE) {
		struct span symbol = span_of(stored);
		bool is_stub = module->image && span_ends(symbol, "@plt");
		if (module->image && stored[0] != '@')
			symbol = span_cut(&symbol, '@');
		module->scratch.len = 0;
		function_name_add_frame(&module->scratch, symbol, !module->options->no_demangle);
		if (is_stub)
			buffer_add_string(&module->scratch, "@plt");
		id = names_intern(module->strings, buffer_span(&module->scratch));
		intmap_put(&module->readable_names, (uintptr_t)stored, id);
	}
	return names_text(module->strings, id).ptr;
}

struct debug_info *module_debug_info(struct module *module)
{
	return module->methods->debug_info ? module->methods->debug_info(module) : NULL;
}

/* Shows code that was inlined as its real function's, at the line of the outermost call. */
static void drop_inlined_frames(struct symbol_frames *frames)
{
	frames->items[0] = frames->items[frames->count - 1];
	frames->count = 1;
}

void module_frames(struct module *module, uint64_t elf_vaddr, struct symbol_frames *frames)
{
	pthread_mutex_lock(&module->names_lock);
	const struct range *symbol = module->methods->find(module, elf_vaddr);
	struct debug_info *info = module_debug_info(module);
	frames->count = 0;
	if (info && !plt_section_at(module->image, elf_vaddr))
		debug_info_frames(info, elf_vaddr, !symbol, frames);
	if (!frames->count)
		ARRAY_PUSH(frames, (struct symbol_frame){0});
	if (module->options->no_inline)
		drop_inlined_frames(frames);

	struct symbol_frame *function = &frames->items[frames->count - 1];
	if (symbol) {
		function->name = symbol_table_name(&module->symbols, symbol);
		function->symbol_start = symbol->start;
	}
	for (size_t i = 0; i < frames->count; i++) {
		struct symbol_frame *frame = &frames->items[i];
		frame->symbol_start = function->symbol_start;
		if (frame->name)
			frame->name =
				*frame->name ? module_readable_name(module, frame->name) : NULL;
	}
	pthread_mutex_unlock(&module->names_lock);
}

void module_add_frame_name(struct buffer *out, const struct module *module,
			   const struct symbol_frame *frame)
{
	struct span base = span_base_name(span_of(module->path));
	if (frame->name)
		buffer_add_string(out, frame->name);
	else if (span_starts(base, "[") && span_ends(base, "]"))
		buffer_add(out, base);
	else
		buffer_printf(out, "[%.*s]", SPAN_ARG(base));
	if (module->options->lines && frame->file && frame->line)
		buffer_printf(out, ":%s:%u", span_base_name(span_of(frame->file)).ptr, frame->line);
}

void module_prepare(struct module *module)
{
	pthread_mutex_lock(&module->names_lock);
	if (module->kind != MODULE_JIT)
		module->methods->find(module, 0);
	module_debug_info(module);
	pthread_mutex_unlock(&module->names_lock);
}

static enum module_status assess(struct module *module, struct buffer *out)
{
	pthread_mutex_lock(&module->names_lock);
	enum module_status status = module->methods->assess(module, out);
	pthread_mutex_unlock(&module->names_lock);
	return status;
}

enum module_status module_status(struct module *module)
{
	struct buffer unused = {0};
	enum module_status status = assess(module, &unused);
	buffer_release(&unused);
	return status;
}

void module_explain(struct module *module, struct buffer *out)
{
	assess(module, out);
}
