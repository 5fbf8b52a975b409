#include "symbols/module/binary.h"

#include "symbols/dwarf/debug_info.h"
#include "symbols/elf/labels.h"
#include "symbols/elf/plt.h"
#include "symbols/elf/unnamed.h"
#include "symbols/elf/unpack.h"
#include "symbols/search/debuginfod.h"

static struct binary *as_binary(struct module *module)
{
	return module->image ? (struct binary *)module : NULL;
}

static void find_debug_file(struct binary *binary)
{
	if (!binary->has_searched && !elf_image_section(binary->module.image, ".debug_info"))
		binary->debug_file = search_debug_file(&binary->search, binary->module.image);
	binary->has_searched = true;
}

/* MiniDebugInfo: a compressed ELF file with the symbols that are not exported. */
static struct elf_image *unpack_mini_debug_file(struct elf_image *image)
{
	const struct elf_section *section = elf_image_section(image, ".gnu_debugdata");
	if (!section)
		return NULL;
	size_t size;
	char *block = unpack_xz(section->stored, &size);
	struct elf_image *mini = block ? elf_image_adopt(image->path, block, size) : NULL;
	if (!mini)
		image->damaged = true;
	return mini;
}

static void build_symbols(struct binary *binary)
{
	struct symbol_table *table = &binary->module.symbols;
	struct elf_image *image = binary->module.image;
	bool complete = elf_symbols_add(table, image, SHT_SYMTAB);
	if (!complete) {
		find_debug_file(binary);
		complete = elf_symbols_add(table, binary->debug_file, SHT_SYMTAB);
	}
	if (!complete) {
		if (!binary->mini_debug_file)
			binary->mini_debug_file = unpack_mini_debug_file(image);
		complete = elf_symbols_add(table, binary->mini_debug_file, SHT_SYMTAB);
		complete |= go_table_add_symbols(&binary->go, table);
		elf_symbols_add(table, image, SHT_DYNSYM);
	}
	symbol_table_finish(table);
	labels_merge(table, image);
	plt_add_symbols(table, image);
	symbol_table_finish(table);
	binary->has_symbol_table = complete;
	binary->has_symbols = true;
}

static const struct range *binary_find(struct module *module, uint64_t elf_vaddr)
{
	struct binary *binary = as_binary(module);
	if (!binary)
		return NULL;
	pthread_mutex_lock(&binary->tables_lock);
	if (!binary->has_symbols)
		build_symbols(binary);
	pthread_mutex_unlock(&binary->tables_lock);
	return range_index_find(&module->symbols.ranges, elf_vaddr);
}

static void find_stand_in(struct binary *binary)
{
	struct module *module = &binary->module;
	if (module->kind == MODULE_FILE && binary->search.pid && module->build_id.size &&
	    debuginfod_is_enabled())
		binary->stand_in =
			binary_new(&(struct module_request){module->path, module->build_id},
				   module->path, module->options);
	if (binary->stand_in)
		binary->stand_in->methods->gather(binary->stand_in);
}

/* The unwinder has no more use for the search once it has looked on this machine. */
static void find_remote_files(struct binary *binary)
{
	struct elf_image *image = binary->module.image;
	if (!binary->debug_file && !elf_image_section(image, ".debug_info")) {
		struct elf_image *fetched = search_servers_for_debug_file(&binary->search, image);
		pthread_mutex_lock(&binary->tables_lock);
		binary->debug_file = fetched;
		if (fetched && !binary->has_symbol_table) {
			binary->module.symbols.ranges.count = binary->module.symbols.symbols.count =
				0;
			binary->has_symbols = false;
		}
		pthread_mutex_unlock(&binary->tables_lock);
	}
	binary->shared_debug_file = search_shared_debug_file(
		&binary->search, binary->debug_file ? binary->debug_file : image);
}

static void gather(struct module *module)
{
	struct binary *binary = (struct binary *)module;
	if (binary->gathering == GATHERED)
		return;
	pthread_mutex_lock(&binary->tables_lock);
	if (binary->gathering == NOT_GATHERED) {
		binary->gathering = GATHERING;
		if (module->image)
			find_debug_file(binary);
		pthread_mutex_unlock(&binary->tables_lock);
		(module->image ? find_remote_files : find_stand_in)(binary);
		pthread_mutex_lock(&binary->tables_lock);
		binary->gathering = GATHERED;
		pthread_cond_broadcast(&binary->gathered);
	}
	while (binary->gathering != GATHERED)
		pthread_cond_wait(&binary->gathered, &binary->tables_lock);
	pthread_mutex_unlock(&binary->tables_lock);
}

/* Samples would be lost while the unwinder of a live process waited for a download. */
static struct binary *lock_tables(struct module *module)
{
	struct binary *binary = as_binary(module);
	if (binary && !binary->search.pid && debuginfod_is_enabled())
		gather(module);
	if (binary)
		pthread_mutex_lock(&binary->tables_lock);
	return binary;
}

const char *module_symbol_at(struct module *module, uint64_t elf_vaddr, uint64_t *start)
{
	struct binary *binary = lock_tables(module);
	*start = 0;
	if (!binary)
		return NULL;
	if (!binary->has_symbols)
		build_symbols(binary);
	const struct range *symbol = range_index_find(&module->symbols.ranges, elf_vaddr);
	const char *name = symbol ? symbol_table_name(&module->symbols, symbol) : NULL;
	*start = symbol ? symbol->start : 0;
	pthread_mutex_unlock(&binary->tables_lock);
	return name;
}

bool module_go_frame_size(const struct module *module, uint64_t elf_vaddr, uint32_t *size)
{
	return module->image &&
	       go_table_frame_size(&((const struct binary *)module)->go, elf_vaddr, size);
}

static const struct range *find_unnamed(struct module *module, uint64_t elf_vaddr)
{
	struct binary *binary = as_binary(module);
	if (!binary)
		return NULL;
	if (!binary->has_read_unnamed)
		unnamed_add_functions(&binary->unnamed, module->image);
	binary->has_read_unnamed = true;
	return range_index_find(&binary->unnamed, elf_vaddr);
}

struct span module_debug_frame(struct module *module)
{
	struct binary *binary = lock_tables(module);
	if (!binary)
		return SPAN("");
	struct elf_image *image = module->image;
	if (!elf_image_section(image, ".debug_frame")) {
		find_debug_file(binary);
		image = binary->debug_file;
	}
	struct span content = elf_image_content(image, elf_image_section(image, ".debug_frame"));
	pthread_mutex_unlock(&binary->tables_lock);
	return content;
}

static struct debug_info *read_debug_info(struct module *module)
{
	struct binary *binary = as_binary(module);
	if (binary && !binary->has_read_debug_info) {
		struct elf_image *image = binary->debug_file ? binary->debug_file : module->image;
		binary->debug_info =
			debug_info_new(image, binary->shared_debug_file, &binary->search);
		binary->shared_debug_file = NULL;
		binary->has_read_debug_info = true;
	}
	return binary ? binary->debug_info : NULL;
}

static void add_frames(struct module *module, uint64_t elf_vaddr, struct symbol_frames *frames)
{
	struct module *stand_in = ((struct binary *)module)->stand_in;
	if (stand_in) {
		uint64_t there = module_elf_vaddr(stand_in, elf_vaddr);
		module_frames(stand_in, there, frames);
		for (size_t i = 0; i < frames->count; i++) {
			frames->items[i].name = frames->items[i].stored;
			if (frames->items[i].symbol_start)
				frames->items[i].symbol_start += elf_vaddr - there;
		}
	}
	const struct range *symbol = binary_find(module, elf_vaddr);
	const char *name = symbol ? symbol_table_name(&module->symbols, symbol) : NULL;
	struct debug_info *info = read_debug_info(module);
	if (info && !plt_section_at(module->image, elf_vaddr))
		debug_info_frames(info, elf_vaddr, name, frames);
	if (!name)
		return;
	if (!frames->count)
		ARRAY_PUSH(frames, (struct symbol_frame){name});
	frames->items[frames->count - 1].symbol_start = symbol->start;
}

const struct stat *binary_file_status(const struct module *module)
{
	return &((const struct binary *)module)->search.binary_status;
}

static void release(struct module *module)
{
	struct binary *binary = (struct binary *)module;
	debug_info_free(binary->debug_info);
	if (binary->stand_in)
		module_free(binary->stand_in);
	elf_image_free(binary->shared_debug_file);
	elf_image_free(binary->debug_file);
	elf_image_free(binary->mini_debug_file);
	free(binary->unnamed.items);
	search_release(&binary->search);
	pthread_cond_destroy(&binary->gathered);
	pthread_mutex_destroy(&binary->tables_lock);
}

struct module *binary_new(const struct module_request *request, const char *path,
			  const struct symbol_options *options)
{
	static const struct module_methods methods = {
		.find = binary_find,
		.find_unnamed = find_unnamed,
		.add_frames = add_frames,
		.assess = binary_assess,
		.debug_info = read_debug_info,
		.gather = gather,
		.release = release,
	};
	enum module_kind kind = strcmp(path, "[vdso]") == 0 ? MODULE_VDSO : MODULE_FILE;
	struct module *module = module_new(sizeof(struct binary), &methods, kind, path, options);
	struct binary *binary = (struct binary *)module;
	pthread_mutex_init(&binary->tables_lock, NULL);
	pthread_cond_init(&binary->gathered, NULL);
	binary->search = (struct search){options, module->path, request->build_id, request->pid};
	if (kind == MODULE_VDSO)
		module->image = search_vdso(&binary->search);
	else
		module->image =
			search_binary(&binary->search, request, strcmp(path, request->path) != 0);
	binary->go = go_table_of(module->image);
	module->build_id = binary->search.build_id;
	module->identity = carried_identity(&request->build_id, span_of(path));
	module->is_proven = request->build_id.size;
	return module;
}

struct span module_debug_file_bytes(struct module *module)
{
	struct binary *binary = as_binary(module);
	if (!binary)
		return SPAN("");
	gather(module);
	return (binary->debug_file ? binary->debug_file : module->image)->bytes;
}
