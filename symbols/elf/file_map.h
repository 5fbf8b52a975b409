/* A file mapped for reading that survives being cut short by someone else, as `cp` over a binary
 * does: the lost pages read as zeros instead of raising SIGBUS. The first use installs a handler
 * for that signal, which passes on all other faults. Safe from any thread. */
#pragma once

#include "core/base/span.h"

struct file_map;

/* The descriptor may be closed afterwards. NULL, with errno set, on failure. */
struct file_map *file_map_new(int fd, size_t size);
void file_map_free(struct file_map *map);

/* Zeros follow the last byte, so a string in it ends even if the file is rewritten. */
struct span file_map_bytes(const struct file_map *map);
bool file_map_has_shrunk(const struct file_map *map);
/* Gives back the pages that have been read. The bytes stay valid, and are mapped again on use. */
void file_map_drop_pages(const struct file_map *map);
