/* Finds files by their build ids in the folders that the user named, whatever they are called.
 * The folders are read once, on first use. Safe from any thread. */
#pragma once

#include "core/options/options.h"
#include "symbols/elf/build_id.h"

struct build_id_index;

/* Borrows the list. */
struct build_id_index *build_id_index_new(const struct string_list *folders);
void build_id_index_free(struct build_id_index *index);

/* The path of the next file with that id, or NULL. `*position` starts as 0. */
const char *build_id_index_next(struct build_id_index *index, const struct build_id *id,
				size_t *position);
