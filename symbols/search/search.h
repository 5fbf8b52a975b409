/* Where a binary and its debug files may lie, and the checks that they belong together.
 * docs/symbols.md lists the places in order. One thread at a time for each search. */
#pragma once

#include "symbols/elf/elf_image.h"
#include "symbols/search/request.h"

#include <sys/stat.h>

/* Fill in the first four fields; the rest starts as zeros. */
struct search {
	const struct symbol_options *options;
	const char *path;
	struct build_id build_id; /* learned from the binary, if it was not known */
	int pid;		  /* 0 unless the process is live */

	/* What went wrong on the way, each as a sentence; NULL if nothing did. */
	char *refusal;		   /* about the first file of another build */
	char *unreadable;	   /* about the first file that could not be used */
	const char *fetch_failure; /* why debuginfod was given up; not ours to free */
	bool saw_corrupt_file;
	/* Of the file that search_binary() gave; zeros if it came from memory. */
	struct stat binary_status;
	uid_t owner; /* of the process, for trusted_open() */
};

void search_release(struct search *search);

/* Each gives a file for the caller to free, or NULL. Call one of the first two first. */

/* May give a debug file, if there is nothing better. Asks debuginfod unless the process is live. */
struct elf_image *search_binary(struct search *search, const struct module_request *request,
				bool deleted);
struct elf_image *search_vdso(struct search *search);
/* A file that has the DWARF, or failing that the symbol table, that the binary lacks. */
struct elf_image *search_debug_file(struct search *search, struct elf_image *binary);

/* These two may wait for debuginfod, so hold no lock. The first is for when the last has failed. */
struct elf_image *search_servers_for_debug_file(struct search *search, struct elf_image *binary);
/* The file in which dwz has put the DWARF that `image` shares with others. */
struct elf_image *search_shared_debug_file(struct search *search, struct elf_image *image);

/* Offers each file that might be the named .dwo or .dwp, until `take` keeps one and returns true.
 * `folder` is where the compiler ran, and `near` is the file that names it. */
bool search_split_file(struct search *search, const char *name, const char *folder,
		       const struct elf_image *near,
		       bool (*take)(void *context, struct elf_image *image), void *context);

/* The copy that perf keeps of a file, such as "kallsyms", for the caller to free; or NULL. */
char *search_perf_cache_path(const struct build_id *id, const char *name);
