/* Makes an unwind rule for x86-64 code that has no tables, such as musl's, by following the code to
 * a `ret` and noting what it takes off the stack on the way. */
#pragma once

#include "record/unwind/cfi.h"
#include "symbols/module/module.h"

/* `elf_vaddr` is the next instruction to run. False if no way was found. A way may lead through a
 * call that never returns, so check the caller that the rule gives. */
bool x86_way_out(struct module *module, uint64_t elf_vaddr, struct cfi_rule *rule);
