/* The functions that a process has generated. Memory is used again for new code, so an address
 * has a function only at a given time. One thread at a time. */
#pragma once

#include "core/base/arena.h"
#include "core/base/memory.h"
#include "symbols/elf/range_index.h"

struct jit_line {
	uint64_t offset; /* in the function; it holds up to the next line's */
	const char *file;
	uint32_t line;
};

struct jit_function {
	uint64_t start, end;
	uint64_t from_ns; /* it was not there before; 0 if that is not known */
	const char *name;
	const struct jit_line *lines;
	size_t line_count;
	/* An .eh_frame that is meant to follow the code, at a multiple of 8 bytes from `start`. */
	struct span eh_frame;
};

/* All zeros is empty. */
struct jit_code {
	ARRAY(struct jit_function) functions;
	struct arena arena; /* for what they point to */

	/* Private. */
	struct range_index sorted; /* of all but the latest few */
};

struct jit_answer {
	const struct jit_function *function; /* NULL if there is none; valid until one is added */
	bool is_unsure; /* another function has the address too, and no time tells them apart */
};

void jit_code_add(struct jit_code *code, struct jit_function function);
/* The latest function that was there by then. Failing that the next one, since some runtimes
 * list their code long after they have made it. */
struct jit_answer jit_code_find(struct jit_code *code, uint64_t runtime_addr, uint64_t time_ns);
/* NULL if the address has no line. */
const struct jit_line *jit_function_line(const struct jit_function *function,
					 uint64_t runtime_addr);
void jit_code_release(struct jit_code *code);

/* Adds the whole lines "START SIZE NAME" at the start of a perf map, and returns their length. */
size_t jit_code_add_map(struct jit_code *code, struct span text, uint64_t from_ns);
