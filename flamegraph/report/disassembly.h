/* Machine code as text, by way of objdump. $OBJDUMP names another one. */
#pragma once

#include "core/base/error.h"
#include "symbols/listing.h"

struct instruction {
	uint64_t start, end; /* ELF addresses */
	struct span text;    /* with the name of the function that it calls or jumps to */
};

/* Visits the instructions of a function in address order. `text` is borrowed for the call. */
bool disassembly_visit(struct module *module, const struct code_range *function,
		       void (*visit)(void *context, const struct instruction *instruction),
		       void *context, struct error *err);
