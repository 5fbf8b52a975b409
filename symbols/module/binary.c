#include "symbols/module/binary.h"

#include "symbols/dwarf/debug_info.h"
#include "symbols/elf/plt.h"
#include "symbols/elf/unpack.h"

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
		binary->mini_debug_file = unpack_mini_debug_file(image);
		complete = elf_symbols_add(table, binary->mini_debug_file, SHT_SYMTAB);
		elf_symbols_add(table, image, SHT_DYNSYM);
	}
	symbol_table_finish(table);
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

const char *module_symbol_at(struct module *module, uint64_t elf_vaddr, uint64_t *start)
{
	const struct range *symbol = binary_find(module, elf_vaddr);
	*start = symbol ? symbol->start : 0;
	return symbol ? symbol_table_name(&module->symbols, symbol) : NULL;
}

struct span module_debug_frame(struct module *module)
{
	struct binary *binary = as_binary(module);
	if (!binary)
		return SPAN("");
	pthread_mutex_lock(&binary->tables_lock);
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
		/* After this the unwinder has no more use for the search, and debug info may. */
		pthread_mutex_lock(&binary->tables_lock);
		find_debug_file(binary);
		pthread_mutex_unlock(&binary->tables_lock);
		struct elf_image *image = binary->debug_file ? binary->debug_file : module->image;
		binary->debug_info = debug_info_new(image, &binary->search);
		binary->has_read_debug_info = true;
	}
	return binary ? binary->debug_info : NULL;
}

const struct stat *binary_file_status(const struct module *module)
{
	return &((const struct binary *)module)->search.binary_status;
}

static void release(struct module *module)
{
	struct binary *binary = (struct binary *)module;
	debug_info_free(binary->debug_info);
	elf_image_free(binary->debug_file);
	elf_image_free(binary->mini_debug_file);
	search_release(&binary->search);
	pthread_mutex_destroy(&binary->tables_lock);
}

struct module *binary_new(const struct module_request *request, const char *path,
			  const struct symbol_options *options)
{
	static const struct module_methods methods = {binary_find, binary_assess, release,
						      read_debug_info};
	enum module_kind kind = strcmp(path, "[vdso]") == 0 ? MODULE_VDSO : MODULE_FILE;
	struct module *module = module_new(sizeof(struct binary), &methods, kind, path, options);
	struct binary *binary = (struct binary *)module;
	pthread_mutex_init(&binary->tables_lock, NULL);
	binary->search = (struct search){options, module->path, request->build_id, request->pid};
	if (kind == MODULE_VDSO)
		module->image = search_vdso(&binary->search);
	else
		module->image =
			search_binary(&binary->search, request, strcmp(path, request->path) != 0);
	module->build_id = binary->search.build_id;
	return module;
}
