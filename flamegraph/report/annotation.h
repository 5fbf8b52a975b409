/* Where within one function the samples fell: by source line, and by instruction.
 *
 * A sample counts once, at the innermost place where its stack is in the function, inlined copies
 * included. So a line carries what it calls, and the lines add up to the function's total. */
#pragma once

#include "collapse/analysis/functions.h"
#include "record/model/recording.h"

/* A line, a sampled address, or after annotation_add_instructions() an instruction. */
struct annotation_spot {
	const char *file; /* NULL if unknown; lives as long as the recording or profile */
	uint32_t line;
	struct module *module; /* NULL for a line */
	uint64_t elf_vaddr;
	uint64_t total, self;
	const char *callee; /* the function that samples were in a call to; or NULL */
	bool other_callees;
	const char *instruction; /* or NULL */
	/* Its place in a run of instructions; neighbours in the code differ by one. */
	uint32_t sequence;
};

struct annotation {
	struct span function; /* borrowed; as collapse/analysis/functions.h names it */
	bool is_instance;     /* its name has generic arguments */
	const char *binary;   /* of a function that was taken from a profile; or NULL */
	uint64_t total, self;
	ARRAY(struct annotation_spot) spots; /* by file, line, module and address */

	/* Private. */
	struct arena arena;
	struct symbol_frames frames;
	struct buffer clean, name;
};

void annotation_init(struct annotation *annotation, const struct recording *recording,
		     struct span function);
/* The same with a spot for each line, and so without instructions. */
void annotation_init_lines(struct annotation *annotation, const struct profile *profile,
			   const struct functions *functions, name_id function);
/* Adds the instructions that lie within `context` of a sampled one. */
bool annotation_add_instructions(struct annotation *annotation, unsigned context,
				 struct error *err);
void annotation_release(struct annotation *annotation);
