/* The names, inlined frames and lines that a perf.data file of ours carries, in records that perf
 * passes over. docs/perf-data.md has their layout. One thread at a time for each object. */
#pragma once

#include "core/base/arena.h"
#include "symbols/catalogue.h"

/* Writes the names of one file. */
struct saved_names;

struct saved_names *saved_names_new(void);
void saved_names_free(struct saved_names *names);
/* `frames` are as module_frames() gave them. Adds nothing if the file has just those already, or
 * if `module` is NULL. */
void saved_names_add(struct saved_names *names, struct module *module, uint64_t elf_vaddr,
		     const struct symbol_frame *frames, size_t count);
/* Appends what has been added since the last call, as whole records. They belong before the
 * samples that first use those addresses. */
void saved_names_flush(struct saved_names *names, struct buffer *out);

/* All zeros is the start of a file. */
struct saved_names_reader {
	bool is_damaged; /* the names from some point on were left out */

	/* Private. */
	struct buffer packed;
	ARRAY(const char *) strings;
	struct arena arena;
};

/* False if the record, which has its header, is of another kind. */
bool saved_names_read(struct saved_names_reader *reader, struct span record, struct carried *into);
void saved_names_reader_release(struct saved_names_reader *reader);
