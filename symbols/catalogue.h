/* Finds the modules that a program has mapped, and owns them. Equal requests give the same
 * module, so its tables are built once however many processes map it. A module that cannot be
 * read is a result and not a failure: see module_status(). Files are mapped and closed at once,
 * so modules cost no descriptors. Everything but catalogue_free() is safe from any thread. */
#pragma once

#include "core/options.h"
#include "symbols/module.h"

/* All zeros is the default. The strings must outlive the catalogue. */
struct symbol_options {
	const char *symfs;
	struct string_list debug_dirs; /* the caller frees `items` */
	const char *kallsyms;
	bool no_inline;
	bool lines;
	bool no_demangle; /* set by the program */
};

/* --symfs, --debug-dir, --kallsyms, --no-inline and --lines, for a struct symbol_options. */
extern const struct option_spec symbol_option_table[];

struct catalogue;

/* Copies `options`. NULL if they name a file or folder that does not exist. */
struct catalogue *catalogue_new(const struct symbol_options *options, struct error *err);
void catalogue_free(struct catalogue *catalogue);

/* A file mapping, as the kernel reported it. Only `path` is required; the rest may be zero. */
struct module_request {
	const char *path;	  /* may end in " (deleted)"; "[vdso]" is understood */
	struct build_id build_id; /* a file with another is refused */
	uint64_t inode;		  /* checked in the same way where there is no build id */
	/* A process on this machine that has it mapped now, and where. This is what makes deleted
	 * files and containers work, so ask soon after the mapping appears. */
	int pid;
	uint64_t start, end;
	int former_pid; /* of a saved recording; it may still run, or be another process by now */
};

/* Cheap: it reads headers only, and tables are built on first use. Never NULL. */
struct module *catalogue_open(struct catalogue *catalogue, const struct module_request *request);

/* The recorded kernel. All zeros is the one that we run on. */
struct kernel_request {
	struct build_id build_id;
	/* Where a symbol such as "_text" lay, so that another boot's addresses can be shifted. */
	const char *anchor;
	uint64_t anchor_addr;
	/* Its release, if there is no build id; NULL if that is not known either. */
	const char *release;
};

/* The kernel with its loadable modules, as one module whose addresses are the runtime ones. */
struct module *catalogue_kernel(struct catalogue *catalogue, const struct kernel_request *request);

/* The generated code of a process, named by its perf-PID.map; addresses are the runtime ones.
 * If `live`, ask while the process runs, to find its owner and its container's /tmp. The file is
 * read on use and again when it has grown. Some runtimes write it late, so look these addresses
 * up after the recording. */
struct module *catalogue_jit(struct catalogue *catalogue, int pid, bool live);

/* Modules by module_index(). */
size_t catalogue_count(struct catalogue *catalogue);
struct module *catalogue_module(struct catalogue *catalogue, size_t index);
