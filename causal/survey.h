/* Where a run spends its processor time, as a call tree, and the pieces of code in it that could
 * be sped up: functions, or lines. */
#pragma once

#include "causal/settings.h"
#include "causal/shared.h"
#include "core/base/intmap.h"
#include "core/profile/profile.h"

/* Its id is that of its label: "app::parse", or "src/main.rs:12". */
struct code {
	name_id function; /* a label; for a function, its own */
	name_id where;	  /* a label: a function's file, or a line's function. May be NAME_NONE. */
	name_id family;	  /* a label: for a closure, the function that it is written in */
	unsigned series;  /* of experiments that it has had */
	bool tested;	  /* in this run */
};

/* A place's frames, outermost first. */
struct place_frames {
	uint32_t first, count;
};

struct survey {
	struct profile *profile; /* weighed in nanoseconds */
	struct names *labels;
	ARRAY(struct code) codes;     /* by label */
	ARRAY(name_id) code_of_frame; /* by the profile's names; NAME_NONE if nameless */
	ARRAY(uint64_t) seen_ns;      /* by node: when it was last sampled */
	uint64_t cpu_ns, cut_ns;      /* all, and that in stacks that lack their root */

	/* Private. */
	bool by_line;
	char *folder;
	ARRAY(struct place_frames) places;
	ARRAY(name_id) frames;
	struct intmap steps; /* from a node and a place to the node below */
	struct symbol_frames found;
	struct buffer text;
};

void survey_init(struct survey *survey, bool by_line);
void survey_release(struct survey *survey);

/* Finds or adds the code with this label. */
name_id survey_code(struct survey *survey, struct span label);
/* Appends the label that a function of this name has. */
void survey_add_function_label(struct buffer *out, struct span name);

/* Names the next place, counted from 1. `module` is NULL for code that is to be left out. */
void survey_add_place(struct survey *survey, struct module *module, uint64_t elf_vaddr);
/* Whether the place lies in the code, or in what was inlined into it. */
bool survey_place_is_in(const struct survey *survey, uint32_t place, name_id code);
void survey_forget_samples(struct survey *survey);
void survey_add_sample(struct survey *survey, const struct shared_sample *sample, uint64_t now_ns);
