/* The outermost namespaces and crates of a profile, and whose each is. Add all the evidence,
 * call scopes_decide(), then read the verdicts. */
#pragma once

#include "collapse/analysis/origin_rules.h"
#include "core/base/memory.h"
#include "core/base/names.h"

struct scope {
	struct verdict verdict;
	/* How many of its functions lie in the user's source files, and how many in others. */
	uint32_t local_files, library_files;
	bool has_main;
};

/* All zeros is empty. */
struct scopes {
	ARRAY(struct scope) items;

	/* Private. */
	struct names *names;
	struct names *programs;
};

/* The index of the scope in `items`. */
uint32_t scopes_add(struct scopes *scopes, struct span name);
/* The path of an executable, or the name of a thread, which by default is its program's. */
void scopes_add_program(struct scopes *scopes, struct span name);
void scopes_decide(struct scopes *scopes, const struct origin_rules *rules, bool rust);
void scopes_release(struct scopes *scopes);
