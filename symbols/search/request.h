/* Which binary or kernel is wanted, and where and how the user wants it looked for. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/memory.h"
#include "core/options/options.h"
#include "symbols/elf/build_id.h"

/* All zeros is the default. The strings must outlive the catalogue. */
struct symbol_options {
	const char *symfs;
	struct string_list debug_dirs; /* the caller frees `items` */
	const char *kallsyms;
	bool no_inline;
	bool lines;
	bool instances;
	bool split_unnamed;
	bool no_demangle;		    /* set by the program */
	struct build_id_index *debug_files; /* of `debug_dirs`; set by the catalogue in its copy */
};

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
	/* The file itself, from module_open_for(). Borrowed for the call. */
	bool has_fd;
	int fd;
};

/* The recorded kernel. All zeros is the one that we run on. */
struct kernel_request {
	struct build_id build_id;
	/* Where a symbol such as "_text" lay, so that another boot's addresses can be shifted. */
	const char *anchor;
	uint64_t anchor_addr;
	/* Its release, if there is no build id; NULL if that is not known either. */
	const char *release;
	/* From module_kernel_names_fd(). Borrowed for the call. */
	bool has_fd;
	int fd;
};
