/* The names that a saved recording brings with it, for when its binaries are gone or have been
 * rebuilt. Safe from any thread. */
#pragma once

#include "symbols/dwarf/places.h"
#include "symbols/elf/build_id.h"

struct carried;

/* A place in a module, in terms that hold without the module's file. */
struct carried_key {
	uint64_t offset;  /* in the file; for the kernel and generated code, the runtime address */
	uint64_t from_ns; /* for generated code, since when it is there; otherwise 0 */
};

struct carried_place {
	uint64_t from_ns;
	/* As module_frames() orders them, but named as stored, and with the distance from the start
	 * of the function plus 1 for `symbol_start`. None if nothing was known. */
	const struct symbol_frame *frames;
	size_t count;
	bool is_only; /* its offset has no other at any time */
};

struct carried *carried_new(void);
void carried_free(struct carried *carried);

/* Stands for a module: its build id, or else its path. */
uint64_t carried_identity(const struct build_id *id, struct span path);

/* Copies the frames. A place that is given two different names keeps neither, since it then lies
 * in two files that nothing tells apart. */
void carried_add(struct carried *carried, uint64_t identity, struct carried_key key,
		 const struct symbol_frame *frames, size_t count);
/* The latest that was there by then, or else the next. Valid until carried_free(). */
bool carried_find(struct carried *carried, uint64_t identity, uint64_t offset, uint64_t time_ns,
		  struct carried_place *place);
