/* What the kinds of module share, for the files that implement them. */
#pragma once

#include "core/base/intmap.h"
#include "core/base/names.h"
#include "symbols/elf/symbol_table.h"
#include "symbols/module/carried.h"
#include "symbols/module/module.h"
#include "symbols/search/search.h"

#include <pthread.h>

/* Only `assess` and `release` are required. */
struct module_methods {
	/* These are called with the module's names locked. */

	/* The function that holds an address, in the module's `symbols`; or NULL. */
	const struct range *(*find)(struct module *module, uint64_t elf_vaddr);
	/* Failing that, its extent alone; or NULL. */
	const struct range *(*find_unnamed)(struct module *module, uint64_t elf_vaddr);
	/* Appends the frames at an address as module_frames() orders them, named as stored. Without
	 * it, there is just the function that `find` gives. */
	void (*add_frames)(struct module *module, uint64_t elf_vaddr, struct symbol_frames *frames);
	/* Appends the sentences for module_explain(). */
	enum module_status (*assess)(struct module *module, struct buffer *out);
	/* It may give NULL. */
	struct debug_info *(*debug_info)(struct module *module);
	struct carried_key (*carried_key)(struct module *module, uint64_t elf_vaddr);

	/* These are called with no lock held. */

	/* Gets the files that names come from, which may mean a download. */
	void (*gather)(struct module *module);
	void (*end)(struct module *module);
	void (*release)(struct module *module);
};

/* The first field of each kind's own struct. */
struct module {
	const struct module_methods *methods;
	enum module_kind kind;
	uint32_t index;
	uint64_t serial;
	atomic_size_t user_count;
	char *path;
	struct build_id build_id;
	const struct symbol_options *options;
	struct elf_image *image; /* NULL for the kernel, generated code and missing files */
	struct symbol_table symbols;
	struct carried *carried; /* the catalogue's */
	uint64_t identity;	 /* in it */
	bool is_proven;		 /* a build id shows that our names are of the recorded code */

	pthread_mutex_t names_lock;
	bool is_doubtful;      /* set by `assess`: see module_is_doubtful() */
	enum module_need need; /* likewise */
	/* What became of the look-ups so far, where the recording carries names. */
	struct {
		bool used, missed, had_lines, had_gaps, needed_files;
	} from_carried;
	struct names *strings;
	struct intmap readable_names; /* from the address of a stored name to its id in `strings` */
	struct buffer scratch;
};

/* Allocates `size` bytes of zeros, of which the module is the start. */
struct module *module_new(size_t size, const struct module_methods *methods, enum module_kind kind,
			  const char *path, const struct symbol_options *options);
void module_free(struct module *module);
/* Gathers its files first. Unlock `names_lock` afterwards. */
void module_lock_names(struct module *module);
/* The function that holds an address, in `symbols`; or NULL. The names must be locked. */
const struct range *module_find(struct module *module, uint64_t elf_vaddr);
/* Its extent alone, with a name made for it if --split-unnamed is given; likewise. */
bool module_find_unnamed(struct module *module, uint64_t elf_vaddr, struct code_range *range);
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
