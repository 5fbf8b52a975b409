/* How to leave the frame at each address: worked out on first sight, and kept. One thread at a
 * time. */
#pragma once

#include "core/base/arena.h"
#include "core/base/intmap.h"
#include "record/unwind/cfi.h"
#include "record/unwind/unwind.h"

enum site_kind {
	SITE_RULE,	    /* from the tables, or known from the shape of the code */
	SITE_LIKELY_RULE,   /* from the function's prologue */
	SITE_FRAME_POINTER, /* generated code, or a function whose prologue sets one */
	SITE_CLONE,	    /* the rule holds in the parent; the new thread has no caller */
	SITE_TRACED_RULE,   /* from the way to a `ret`; as SITE_UNKNOWN if it leads to no caller */
	SITE_UNKNOWN,
};

struct site {
	enum site_kind kind;
	/* Signal handlers and coroutines return to the start of a function, not to after a call. */
	bool is_trampoline;
	bool keeps_frame_pointer; /* though the rule does not show it */
	bool has_left_stack;	  /* its callers are on another, which no longer copy would hold */
	uint64_t function_start;  /* for SITE_UNKNOWN; 0 if there is no symbol */
	struct cfi_rule rule;	  /* last, and cut after its saved registers */
};

/* Set `arch`; the rest starts as zeros. */
struct unwind_rules {
	const struct arch *arch;
	ARRAY(struct module_tables) modules; /* by module_index() */
};

void unwind_rules_release(struct unwind_rules *rules);
void unwind_rules_forget(struct unwind_rules *rules, const struct module *module);

/* `interrupted` is as in struct unwind_frame. The result lives until its module is forgotten. */
const struct site *unwind_rules_find(struct unwind_rules *rules, struct unwind_place place,
				     bool interrupted);

/* Where a rule keeps a register, from the CFA; 0 if it is not simply on the stack. */
int32_t unwind_rule_slot(const struct cfi_rule *rule, unsigned number);

struct prologue {
	/* The least distance from the stack pointer to the CFA. It is exact unless the frame was
	 * aligned or has grown, as with alloca(). */
	uint64_t frame_size;
	uint64_t lowest_start; /* the function does not start before this ELF address */
};

/* For a frame whose CFA is reckoned from the frame pointer. */
struct prologue unwind_rules_prologue(struct unwind_rules *rules, struct unwind_place place,
				      const struct cfi_rule *rule);

/* Whether the function is one with which a runtime starts a thread or a coroutine. */
bool unwind_place_is_start(struct unwind_place place);
