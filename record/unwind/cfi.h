/* Compiles an ELF file's call frame information into one flat rule for an address, and applies
 * rules to registers.
 *
 * It knows nothing of modules or samples, so a preloaded runtime can use it: that takes cfi*.c,
 * arch*.c, core/base/span.c, libdw and libelf. Only opening a table calls malloc(). The rest takes
 * no lock and no memory, and is safe from any thread. */
#pragma once

#include "record/unwind/arch.h"

/* A DWARF expression, borrowed from its table. */
struct cfi_expression {
	const uint8_t *bytes;
	size_t count;
};

enum cfi_location {
	CFI_AT_OFFSET,	   /* in memory, at the CFA plus `offset` */
	CFI_IN_REGISTER,   /* in the register numbered `offset` */
	CFI_AT_EXPRESSION, /* in memory, where the expression says */
	CFI_IS_EXPRESSION,
	CFI_IS_OFFSET, /* the CFA plus `offset` */
};

/* Where the caller's value of a register is. */
struct cfi_saved {
	uint8_t number;
	uint8_t location; /* enum cfi_location */
	int32_t offset;
	struct cfi_expression expression;
};

/* The canonical frame address (CFA) is the caller's stack pointer at the call. */
struct cfi_rule {
	uint64_t start_vaddr;		      /* where the rule began to hold */
	struct cfi_expression cfa_expression; /* if it is empty, the next two apply */
	int32_t cfa_offset;
	uint8_t cfa_register;
	uint8_t return_register;
	bool is_root;
	bool is_signal_frame;
	uint8_t saved_count;
	/* Last, so that a copy may end after `saved_count` of them. */
	struct cfi_saved saved[ARCH_MAX_REGISTERS];
};

struct cfi_table;

/* Both borrow the bytes, and give NULL if there is nothing to use. The first reads the .eh_frame
 * of a whole ELF file, with or without an index; the second the content of a .debug_frame. */
struct cfi_table *cfi_table_of_file(const struct arch *arch, struct span file);
struct cfi_table *cfi_table_of_debug_frame(const struct arch *arch, struct span section);
/* Likewise an .eh_frame by itself, which lies at `vaddr`. */
struct cfi_table *cfi_table_of_eh_frame(const struct arch *arch, struct span section,
					uint64_t vaddr);
void cfi_table_free(struct cfi_table *table);

/* False if the table, which may be NULL, has no usable rule. It takes about a microsecond, so keep
 * the result. For a return address, pass the byte before it. */
bool cfi_compile(const struct cfi_table *table, uint64_t elf_vaddr, struct cfi_rule *rule);

/* Whether the CFA is the word at an offset from this register, as in a frame that gcc has aligned.
 */
bool cfi_cfa_is_stored(const struct cfi_rule *rule, unsigned number, int32_t *offset);

/* The memory that rules may read: a copy of the stack, and optionally a way to reach the rest. */
struct cfi_memory {
	uint64_t stack_addr;
	struct span stack;
	bool (*read)(void *context, uint64_t runtime_addr, uint64_t *word);
	void *context;
};

static inline bool cfi_read(const struct cfi_memory *memory, uint64_t runtime_addr, uint64_t *word)
{
	uint64_t offset = runtime_addr - memory->stack_addr;
	if (offset >= memory->stack.len || memory->stack.len - offset < sizeof *word)
		return memory->read && memory->read(memory->context, runtime_addr, word);
	memcpy(word, memory->stack.ptr + offset, sizeof *word);
	return true;
}

enum cfi_outcome {
	CFI_OK,
	CFI_NO_MEMORY,
	CFI_NO_REGISTER,
	CFI_BAD_RULE,
};

/* Turns a frame's registers into its caller's. On failure they are left as they were. The rule
 * must not be a root's. */
enum cfi_outcome cfi_step(const struct arch *arch, const struct cfi_rule *rule,
			  const struct cfi_memory *memory, struct registers *registers);
