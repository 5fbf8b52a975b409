/* Picks the remedy that suits a module: its language, its runtime, and how it was built and run. */
#pragma once

#include "record/model/remedies.h"

enum runtime {
	RUNTIME_UNKNOWN,
	RUNTIME_JAVA,
	RUNTIME_NODE,
	RUNTIME_PYTHON
};

/* From the name of a process, or of a program's or library's file. */
enum runtime diagnosis_runtime(struct span name);

struct suspect {
	struct module *module; /* NULL for code in no mapping */
	enum runtime runtime;  /* that generated it, for a MODULE_JIT */
};

/* The process whose generated code it is; else 0. */
pid_t diagnosis_pid(const struct module *module);
/* Whether it is a JVM that is known to run without frame pointers. */
bool diagnosis_lacks_java_frames(const struct recording *recording, struct suspect suspect);
enum remedy diagnosis_of_cut(const struct recording *recording, struct suspect suspect,
			     enum unwind_end end, bool keeps_frame_pointers);
enum remedy diagnosis_of_names(const struct recording *recording, struct suspect suspect);
