/* What debug info says of an address: its functions and its line. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/memory.h"

#include <stdint.h>

struct symbol_frame {
	const char *name; /* demangled and without arguments; NULL if unknown */
	const char *file; /* NULL if unknown */
	uint32_t line;	  /* at the address, or of the call that was inlined; 0 if unknown */
	bool inlined;
	uint64_t symbol_start; /* of the function that holds the code; 0 if unknown */
	const char
		*stored; /* the name as the file has it, perhaps mangled; set by module_frames() */
};

/* Release with free(frames.items). */
struct symbol_frames {
	struct symbol_frame *items;
	size_t count;
	size_t capacity;
};

/* The ELF addresses from `start` up to `end`. */
struct code_range {
	uint64_t start, end;
	const char *name; /* of the function, as module_frames() gives it */
	bool inlined;
};

struct line_range {
	uint64_t start, end;
	const char *file;
	uint32_t line;
};
