/* Turns registers and stack memory into a call stack. It follows DWARF call frame information
 * (CFI) where there is some and frame pointers elsewhere, frame by frame, and always says how the
 * walk ended. It never touches the target, so the sample may come from anywhere. */
#pragma once

#include "record/unwind/arch.h"
#include "symbols/module/module.h"

/* What lies at a runtime address. */
struct unwind_place {
	struct module *module; /* NULL or a MODULE_JIT for generated code */
	uint64_t elf_vaddr;
};

struct unwind_sample {
	/* At least `pc` and `sp`. Unknown registers are recovered from the stack where possible. */
	const struct registers *registers;
	/* A copy of the stack from `sp` upwards; only the bytes that were really filled. */
	struct span stack;
	/* Optional: reads a word that is not in `stack`. */
	bool (*read)(void *context, uint64_t runtime_addr, uint64_t *word);
	/* Optional: the user part of the kernel's frame-pointer chain, without context markers,
	 * starting with `pc`. It continues the walk past the copy, where that is sound. */
	const uint64_t *chain;
	size_t chain_count;
	/* False if no executable mapping holds the address. */
	bool (*locate)(void *context, uint64_t runtime_addr, struct unwind_place *place);
	void *context;
	uint64_t time_ns; /* which tells what generated code lay at an address */
};

struct unwind_frame {
	uint64_t runtime_addr; /* as perf has it: a return address, unless `interrupted` */
	/* Of the instruction to symbolise, so one byte before a return address. An address in no
	 * mapping, which only the first frame can have, has no module and `runtime_addr` here. */
	struct unwind_place place;
	bool interrupted; /* the first frame, or one that a signal broke into */
};

/* The values are stored in perf.data files, in three bits: add new ones at the end. */
enum unwind_end {
	UNWIND_ROOT,	    /* the stack is whole; all the others are to be marked as cut */
	UNWIND_COPY_SHORT,  /* the callers lie beyond the copied stack */
	UNWIND_NO_CFI,	    /* the last frame has neither unwind tables nor a frame pointer */
	UNWIND_NO_REGISTER, /* the last frame needs a register that the sample lacks */
	UNWIND_BAD_FRAME,   /* the last frame's rules lead to something that is not a caller */
	UNWIND_COPY_HOLE,   /* UNWIND_COPY_SHORT, where the kernel met a page that is not there */
	UNWIND_BAD_CHAIN,   /* there were only frame pointers to go by, and they lead into data */
	UNWIND_END_COUNT,
};

struct unwind_result {
	/* Innermost first; borrowed until the next unwinder_walk(). Empty only without a `pc`.
	 * Unless `end` is UNWIND_ROOT, the last frame's module is the one at fault. */
	const struct unwind_frame *frames;
	size_t count;
	enum unwind_end end;
	/* If not NULL, a caller in this binary was inferred without tables, from a frame pointer or
	 * a return address found on the stack, so a frame may be missing. Tell the user how often.
	 */
	struct module *inferred_in;
	/* With UNWIND_COPY_SHORT, the last word that was wanted from beyond the copy; else 0. */
	uint64_t missing_addr;
};

/* Caches compiled rules by module and address. One thread at a time; threads with an unwinder
 * each may share modules, which must all be of one catalogue. */
struct unwinder;

struct unwinder *unwinder_new(const struct arch *arch);
void unwinder_free(struct unwinder *unwinder);
/* Drops a module's rules. Call it before the module is freed, since its index is used again. */
void unwinder_forget(struct unwinder *unwinder, const struct module *module);

/* Allocates nothing once its caches are warm. */
struct unwind_result unwinder_walk(struct unwinder *unwinder, const struct unwind_sample *sample);

/* Why stacks were cut, to follow "because": "the stack is deeper than the copy". */
const char *unwind_end_text(enum unwind_end end);
