#include "symbols/module/module.h"

#include "demangle/function_name.h"
#include "symbols/dwarf/debug_info.h"
#include "symbols/elf/plt.h"
#include "symbols/module/module_kinds.h"

#include <inttypes.h>

struct module *module_new(size_t size, const struct module_methods *methods, enum module_kind kind,
			  const char *path, const struct symbol_options *options)
{
	struct module *module = mem_zalloc(1, size);
	module->methods = methods;
	module->kind = kind;
	module->path = mem_strdup(path);
	module->options = options;
	module->strings = names_new();
	module->identity = carried_identity(&module->build_id, span_of(path));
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

struct module *module_ref(struct module *module)
{
	if (module)
		module->user_count++;
	return module;
}

void module_unref(struct module *module)
{
	if (module)
		module->user_count--;
}

uint64_t module_serial(const struct module *module)
{
	return module->serial;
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

bool module_is_packaged(const struct module *module)
{
	struct span path = span_of(module->path);
	if (span_starts(path, "/usr/"))
		return !span_starts(path, "/usr/local/") && !span_starts(path, "/usr/src/");
	return span_starts(path, "/lib") || span_starts(path, "/bin/") ||
	       span_starts(path, "/sbin/");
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
		bool is_elf = module->kind == MODULE_FILE || module->kind == MODULE_VDSO;
		bool is_stub = is_elf && span_ends(symbol, "@plt");
		if (is_elf && stored[0] != '@')
			symbol = span_cut(&symbol, '@');
		module->scratch.len = 0;
		(module->options->instances ? function_name_add_instance : function_name_add_frame)(
			&module->scratch, symbol, !module->options->no_demangle);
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

void module_lock_names(struct module *module)
{
	if (module->methods->gather)
		module->methods->gather(module);
	pthread_mutex_lock(&module->names_lock);
}

const struct range *module_find(struct module *module, uint64_t elf_vaddr)
{
	return module->methods->find ? module->methods->find(module, elf_vaddr) : NULL;
}

/* As in "[app+0x1c40]", with the address that a disassembler shows. */
static void add_unnamed(struct buffer *out, const struct module *module, uint64_t start)
{
	struct span base = span_base_name(span_of(module->path));
	if (span_starts(base, "[") && span_eat_end(&base, "]"))
		base = span_drop(base, 1);
	buffer_printf(out, "[%.*s", SPAN_ARG(base));
	if (start && module->options->split_unnamed)
		buffer_printf(out, "+0x%" PRIx64, start);
	buffer_add_char(out, ']');
}

bool module_find_unnamed(struct module *module, uint64_t elf_vaddr, struct code_range *range)
{
	const struct range *found = module->methods->find_unnamed
					    ? module->methods->find_unnamed(module, elf_vaddr)
					    : NULL;
	if (!found)
		return false;
	*range = (struct code_range){found->start, found->end};
	if (module->options->split_unnamed) {
		module->scratch.len = 0;
		add_unnamed(&module->scratch, module, found->start);
		name_id id = names_intern(module->strings, buffer_span(&module->scratch));
		range->name = names_text(module->strings, id).ptr;
	}
	return true;
}

void module_process_ended(struct module *module)
{
	if (module && module->methods->end)
		module->methods->end(module);
}

/* Undoes module_elf_vaddr(), also for an address that a rebuilt file has no code at. */
static uint64_t file_offset_of(const struct elf_image *image, uint64_t elf_vaddr)
{
	const struct elf_segment *segment = image ? elf_image_code_segment(image, elf_vaddr) : NULL;
	for (size_t i = 0; image && !segment && i < image->segments.count; i++)
		if (image->segments.items[i].executable)
			segment = &image->segments.items[i];
	return segment ? elf_vaddr - segment->vaddr + segment->file_offset : elf_vaddr;
}

static struct carried_key key_of(struct module *module, uint64_t elf_vaddr)
{
	if (module->methods->carried_key)
		return module->methods->carried_key(module, elf_vaddr);
	return (struct carried_key){file_offset_of(module->image, elf_vaddr)};
}

struct carried_key module_carried_key(struct module *module, uint64_t elf_vaddr)
{
	bool locks = module->methods->carried_key;
	if (locks)
		pthread_mutex_lock(&module->names_lock);
	struct carried_key key = key_of(module, elf_vaddr);
	if (locks)
		pthread_mutex_unlock(&module->names_lock);
	return key;
}

static int detail_of(const struct symbol_frame *frames, size_t count)
{
	return count && frames[count - 1].name ? 1 + (frames[0].line > 0) : 0;
}

/* The files at hand win where they know as much, unless they may be those of another build. */
static bool carried_is_better(const struct module *module, const struct carried_place *place,
			      const struct symbol_frames *ours)
{
	if (!detail_of(place->frames, place->count))
		return place->count && !module->image && !ours->items[ours->count - 1].name;
	if (detail_of(place->frames, place->count) > detail_of(ours->items, ours->count))
		return true;
	if (module->is_proven)
		return false;
	return place->frames[0].line || string_compare(place->frames[place->count - 1].name,
						       ours->items[ours->count - 1].name) != 0;
}

static void consult_carried(struct module *module, uint64_t elf_vaddr, struct symbol_frames *frames)
{
	struct carried_key key = key_of(module, elf_vaddr);
	struct carried_place place;
	if (!carried_find(module->carried, module->identity, key.offset, key.from_ns, &place)) {
		module->from_carried.missed = true;
		return;
	}
	module->from_carried.used = true;
	module->from_carried.had_gaps |= !detail_of(place.frames, place.count);
	module->from_carried.had_lines |= place.count && place.frames[0].line;
	if (!carried_is_better(module, &place, frames))
		return;
	frames->count = 0;
	for (size_t i = 0; i < place.count; i++) {
		struct symbol_frame frame = place.frames[i];
		frame.symbol_start = frame.symbol_start ? elf_vaddr + 1 - frame.symbol_start : 0;
		ARRAY_PUSH(frames, frame);
	}
}

/* Shows code that was inlined as its real function's, at the line of the outermost call. */
static void drop_inlined_frames(struct symbol_frames *frames)
{
	frames->items[0] = frames->items[frames->count - 1];
	frames->count = 1;
}

static void add_own_frames(struct module *module, uint64_t elf_vaddr, struct symbol_frames *frames)
{
	const struct range *symbol;
	if (module->methods->add_frames)
		module->methods->add_frames(module, elf_vaddr, frames);
	else if ((symbol = module_find(module, elf_vaddr)))
		ARRAY_PUSH(frames,
			   (struct symbol_frame){symbol_table_name(&module->symbols, symbol),
						 .symbol_start = symbol->start});
	if (!frames->count)
		ARRAY_PUSH(frames, (struct symbol_frame){0});
	struct symbol_frame *function = &frames->items[frames->count - 1];
	struct code_range range;
	if (!function->name && module_find_unnamed(module, elf_vaddr, &range))
		function->symbol_start = range.start;
}

/* The symbols of a kernel or a distribution's library take longer to read than a file of ours, and
 * cannot add to the names and lines that it carries. */
static bool carried_suffices(struct module *module, uint64_t elf_vaddr)
{
	const struct symbol_options *options = module->options;
	bool is_kernel = module->kind == MODULE_KERNEL;
	if (is_kernel ? options->kallsyms != NULL
		      : !module_is_packaged(module) || options->debug_dirs.count || options->symfs)
		return false;
	struct carried_key key = key_of(module, elf_vaddr);
	struct carried_place place;
	return carried_find(module->carried, module->identity, key.offset, key.from_ns, &place) &&
	       detail_of(place.frames, place.count) > !is_kernel;
}

void module_frames(struct module *module, uint64_t elf_vaddr, struct symbol_frames *frames)
{
	module_lock_names(module);
	frames->count = 0;
	bool suffices = carried_suffices(module, elf_vaddr);
	module->from_carried.needed_files |= !suffices;
	if (suffices)
		ARRAY_PUSH(frames, (struct symbol_frame){0});
	else
		add_own_frames(module, elf_vaddr, frames);
	consult_carried(module, elf_vaddr, frames);
	if (module->options->no_inline)
		drop_inlined_frames(frames);

	for (size_t i = 0; i < frames->count; i++) {
		struct symbol_frame *frame = &frames->items[i];
		frame->symbol_start = frames->items[frames->count - 1].symbol_start;
		frame->stored = frame->name;
		frame->name = frame->stored ? module_readable_name(module, frame->stored) : NULL;
		/* In this order, since a look at the stored name may have to map its page again. */
		if (frame->name && !*frame->name && !*frame->stored)
			frame->stored = frame->name = NULL;
	}
	pthread_mutex_unlock(&module->names_lock);
}

void module_add_frame_name(struct buffer *out, const struct module *module,
			   const struct symbol_frame *frame)
{
	if (frame->name)
		buffer_add_string(out, frame->name);
	else
		add_unnamed(out, module, frame->symbol_start);
	if (module->options->lines && frame->file && frame->line)
		buffer_printf(out, ":%s:%u", span_base_name(span_of(frame->file)).ptr, frame->line);
}

void module_prepare(struct module *module)
{
	module_lock_names(module);
	module_find(module, 0);
	module_debug_info(module);
	pthread_mutex_unlock(&module->names_lock);
}

/* What is wrong with the files at hand does not matter where the recording makes up for it. */
static enum module_status assess_carried(struct module *module, enum module_status own,
					 struct buffer *out, size_t start)
{
	enum module_status status = module->from_carried.had_gaps ? MODULE_STRIPPED
				    : module->from_carried.had_lines || module->kind != MODULE_FILE
					    ? MODULE_COMPLETE
					    : MODULE_NO_DEBUG_INFO;
	if (module->from_carried.had_gaps && module->from_carried.had_lines)
		status = MODULE_COMPLETE;
	if (!module->from_carried.used || module->from_carried.missed || own <= status ||
	    (status == MODULE_STRIPPED && module->kind == MODULE_JIT))
		return own;
	out->len = start;
	module->is_doubtful = false;
	module->need = NEED_NOTHING;
	if (status != MODULE_COMPLETE && module->kind == MODULE_FILE) {
		module->need = NEED_DEBUG_FILES;
		buffer_printf(out, "%s is named from the recording, for which it had no %s.",
			      module->path, status == MODULE_STRIPPED ? "symbols" : "debug info");
	}
	return status;
}

struct assessment {
	enum module_status status;
	enum module_need need;
	bool is_doubtful;
};

/* `out` may be NULL. */
static struct assessment assess(struct module *module, struct buffer *out)
{
	struct buffer unused = {0};
	out = out ? out : &unused;
	module_lock_names(module);
	size_t start = out->len;
	module->need = NEED_NOTHING;
	bool is_all_carried = module->from_carried.used && !module->from_carried.needed_files;
	enum module_status status =
		is_all_carried
			? MODULE_COMPLETE
			: assess_carried(module, module->methods->assess(module, out), out, start);
	struct assessment assessment = {status, module->need, module->is_doubtful};
	pthread_mutex_unlock(&module->names_lock);
	buffer_release(&unused);
	return assessment;
}

bool module_is_doubtful(struct module *module)
{
	return assess(module, NULL).is_doubtful;
}

enum module_status module_status(struct module *module)
{
	return assess(module, NULL).status;
}

enum module_need module_need(struct module *module)
{
	return assess(module, NULL).need;
}

void module_explain(struct module *module, struct buffer *out)
{
	assess(module, out);
}
