/* What the kinds of module share, for the files that implement them. */
#pragma once

#include "core/base/intmap.h"
#include "core/base/names.h"
#include "symbols/elf/symbol_table.h"
#include "symbols/module/module.h"
#include "symbols/search/search.h"

#include <pthread.h>

/* All but `release` are called with the module's names locked. */
struct module_methods {
	/* The function that holds an address, in the module's `symbols`; or NULL. */
	const struct range *(*find)(struct module *module, uint64_t elf_vaddr);
	/* Appends the sentences for module_explain(). */
	enum module_status (*assess)(struct module *module, struct buffer *out);
	void (*release)(struct module *module);
	/* Optional. It may give NULL. */
	struct debug_info *(*debug_info)(struct module *module);
};

/* The first field of each kind's own struct. */
struct module {
	const struct module_methods *methods;
	enum module_kind kind;
	uint32_t index;
	char *path;
	struct build_id build_id;
	const struct symbol_options *options;
	struct elf_image *image; /* NULL for the kernel, generated code and missing files */
	struct symbol_table symbols;

	pthread_mutex_t names_lock;
	struct names *strings;
	struct intmap readable_names; /* from the address of a stored name to its id in `strings` */
	struct buffer scratch;
};

/* Allocates `size` bytes of zeros, of which the module is the start. */
struct module *module_new(size_t size, const struct module_methods *methods, enum module_kind kind,
			  const char *path, const struct symbol_options *options);
void module_free(struct module *module);
/* A stored name as profiles show it. The names must be locked. */
const char *module_readable_name(struct module *module, const char *stored);
/* NULL if there is none. The names must be locked. */
struct debug_info *module_debug_info(struct module *module);

/* binary.c: files and the vDSO. `path` is the request's without " (deleted)". */
struct module *binary_new(const struct module_request *request, const char *path,
			  const struct symbol_options *options);
/* Of the file when it was opened; zeros if there is none. */
const struct stat *binary_file_status(const struct module *module);

struct module *kernel_new(const struct kernel_request *request,
			  const struct symbol_options *options);
struct module *jit_new(int pid, bool live, const struct symbol_options *options);
