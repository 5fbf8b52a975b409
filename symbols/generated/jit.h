/* What only a module of generated code can do. Threads are as in module.h.
 *
 * One address may hold several functions in turn. So the `elf_vaddr` of such a module is the
 * runtime address with a number for the time in its upper bits, as jit_place() gives it. A bare
 * address stands for the first function that was there. */
#pragma once

#include "symbols/module/module.h"

/* The place that an address was at that time. Times should come roughly in order. */
uint64_t jit_place(struct module *module, uint64_t runtime_addr, uint64_t time_ns);
/* The address of a place. */
uint64_t jit_runtime_addr(uint64_t place);

/* The process has mapped this jitdump; see jit_source_is_dump(). */
void jit_add_dump(struct module *module, const char *path);
/* Gives it the perf map or the jitdump that a privileged part has opened. Takes over `fd`. */
void jit_adopt_file(struct module *module, int fd, bool is_dump);
/* The process was forked at that time, and has the code that its parent had then. */
void jit_inherit(struct module *module, struct module *parent, uint64_t time_ns);

/* For the unwinder. Its strings and tables live as long as the module. */
struct jit_extent {
	const char *name;
	uint64_t offset, size; /* of the place in its function, and of the function */
	/* Empty if there is none. It lies at `size`, rounded up to 8, from the function's start. */
	struct span eh_frame;
};

/* False if the runtime has not told of that code, or not yet. */
bool jit_extent_at(struct module *module, uint64_t elf_vaddr, struct jit_extent *extent);
