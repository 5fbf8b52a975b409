/* The records of a jitdump file, as tools/perf/Documentation/jitdump-specification.txt in the Linux
 * sources has them. One thread at a time. */
#pragma once

#include "core/base/intmap.h"
#include "core/base/names.h"
#include "symbols/generated/jit_code.h"

/* All zeros is the start of a file. */
struct jitdump {
	bool is_damaged; /* nothing more is read from it */

	/* Private. */
	bool has_header, has_times;
	uint64_t line_shift;
	struct jit_function next; /* lines and tables come before their code */
	struct intmap by_index;	  /* from the runtime's number for a function to ours */
	struct names *files;
};

bool jitdump_recognise(struct span head);
/* Adds the whole records at the start of `bytes`, which follow the last ones, and returns their
 * length. The code borrows from the jitdump. */
size_t jitdump_read(struct jitdump *dump, struct jit_code *code, struct span bytes);
void jitdump_release(struct jitdump *dump);
