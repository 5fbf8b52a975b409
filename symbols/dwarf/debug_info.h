/* Inlined frames and lines from DWARF 2 to 5, split or not. Only the units and the functions that
 * are asked about are read. Names come as stored, so perhaps mangled, and all strings live until
 * debug_info_free(). One thread at a time. */
#pragma once

#include "symbols/dwarf/places.h"
#include "symbols/search/search.h"

struct debug_info;

/* Takes over `shared`, which search_shared_debug_file() gave, and borrows the others. NULL if the
 * file has no DWARF. */
struct debug_info *debug_info_new(struct elf_image *image, struct elf_image *shared,
				  struct search *search);
void debug_info_free(struct debug_info *info);

/* Appends the frames at an address as module_frames() orders them, or none if it knows nothing.
 * The real function is named `symbol`, unless that is NULL or the debug info knows better. */
void debug_info_frames(struct debug_info *info, uint64_t elf_vaddr, const char *symbol,
		       struct symbol_frames *frames);

void debug_info_list_inlined(struct debug_info *info,
			     void (*visit)(void *context, const struct code_range *range),
			     void *context);
void debug_info_list_lines(struct debug_info *info, uint64_t start, uint64_t end,
			   void (*visit)(void *context, const struct line_range *row),
			   void *context);

/* Appends a sentence and returns true if something was found to be damaged or missing. */
bool debug_info_explain(const struct debug_info *info, struct buffer *out);
/* Two of the things that it may have found. */
bool debug_info_lacks_files(const struct debug_info *info);
bool debug_info_has_bare_names(const struct debug_info *info);
/* Whether many of the addresses so far had none, as when only a static library has any. */
bool debug_info_is_sparse(const struct debug_info *info);
