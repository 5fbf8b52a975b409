/* From the name of a function in the running kernel to its addresses. One thread at a time. */
#pragma once

#include "core/base/intmap.h"
#include "core/base/memory.h"
#include "core/base/span.h"

/* All zeros is empty. /proc/kallsyms is read when it is first needed. */
struct kernel_functions {
	/* Private. */
	bool loaded;
	ARRAY(uint64_t) starts;
	struct intmap by_name;
};

struct kernel_range {
	uint64_t start, end;
};

/* All zeros if there is no such function, or its address is hidden. */
struct kernel_range kernel_functions_find(struct kernel_functions *functions, struct span name);
void kernel_functions_release(struct kernel_functions *functions);
