/* The names that a Sysprof capture carries: a table of each process's symbols, a copy of the
 * kernel's, and the names of generated code. */
#pragma once

#include "collapse/formats/frame_runs.h"

struct sysprof_symbols;

struct sysprof_symbols *sysprof_symbols_new(struct frame_runs *runs);
void sysprof_symbols_free(struct sysprof_symbols *symbols);

/* Both take a frame without its header. The first borrows it. */
void sysprof_symbols_add_jitmap(struct sysprof_symbols *symbols, struct span body);
void sysprof_symbols_add_chunk(struct sysprof_symbols *symbols, struct span body);
/* After the last of those, and before any of these. */
void sysprof_symbols_load(struct sysprof_symbols *symbols);

/* Each takes the address as the sample has it. */
bool sysprof_symbols_embedded(struct sysprof_symbols *symbols, uint32_t pid, uint64_t address,
			      struct frame_run *run);
bool sysprof_symbols_generated(struct sysprof_symbols *symbols, uint64_t address,
			       struct frame_run *run);
struct frame_run sysprof_symbols_kernel(struct sysprof_symbols *symbols, uint32_t pid,
					uint64_t address);
