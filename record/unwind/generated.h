/* Rules for generated code that may keep no frame pointer. Nothing is cached, since an address may
 * hold other code in the next sample. Safe from any thread. */
#pragma once

#include "record/unwind/cfi.h"
#include "record/unwind/unwind.h"

/* False if nothing better than the frame pointer is known. `callee` is the module that the frame
 * has called, or NULL. The rule may be wrong, so check the caller that it leads to. */
bool generated_rule(const struct arch *arch, const struct unwind_frame *frame,
		    const struct module *callee, uint64_t time_ns, struct cfi_rule *rule);
