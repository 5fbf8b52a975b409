/* The launcher's side of stack walking: answers the runtime's questions about addresses, and takes
 * in the stacks that it reports. */
#pragma once

#include "causal/survey.h"
#include "record/process/procfs.h"
#include "record/unwind/unwind_rules.h"

struct code_mapping {
	uint64_t start, end, file_offset;
	struct module *module; /* NULL for anonymous memory */
	bool is_runtime;
};

/* Set the first four, and `selected` to NAME_NONE; the rest starts as zeros. */
struct places {
	struct shared *shared;
	struct survey *survey;
	struct catalogue *catalogue;
	struct unwind_rules *rules;
	name_id selected;

	/* A shell or a build tool may come first, and is forgotten when the program takes over. */
	struct module *program; /* NULL if there was none */
	uint64_t build;		/* a hash of the binaries that it started with */
	uint64_t start_ns, start_delay_ns;
	bool program_is_final; /* set it to keep these whatever is executed later */

	/* Private. */
	ARRAY(struct code_mapping) mappings;
	uint32_t count, generation;
	pid_t pid;
	uint64_t samples_taken;
};

void places_release(struct places *places);
/* Answers the questions, and adds new samples to the survey. */
void places_serve(struct places *places);
/* From now on a sample hits if this code is on its stack. NAME_NONE selects nothing. */
void places_select(struct places *places, name_id code);
