#include "record/unwind/generated.h"

#include "symbols/generated/jit.h"

#define WORD ((int32_t)sizeof(uint64_t))
/* Python's trampoline on x86-64 is `sub $8, %rsp; call *%rcx; add $8, %rsp; ret`, perhaps after an
 * endbr64. The one of another size pushes a frame pointer instead, as aarch64's does. */
#define TRAMPOLINE_BYTES 11
#define LANDING_BYTES 4
#define SUB_BYTES 4

static bool is_python(const struct module *module)
{
	struct span name = module ? span_base_name(span_of(module_path(module))) : SPAN("");
	return span_starts(name, "python") || span_starts(name, "libpython");
}

static bool rule_with_pushed(const struct arch *arch, int32_t pushed, struct cfi_rule *rule)
{
	*rule = (struct cfi_rule){.cfa_register = arch->sp,
				  .cfa_offset = pushed + WORD,
				  .return_register = arch->pc,
				  .saved_count = 1,
				  .saved = {{arch->pc, CFI_AT_OFFSET, -WORD}}};
	return true;
}

static bool rule_of_trampoline(const struct arch *arch, const struct jit_extent *code,
			       struct cfi_rule *rule)
{
	if (code->size != TRAMPOLINE_BYTES && code->size != TRAMPOLINE_BYTES + LANDING_BYTES)
		return false;
	uint64_t body = code->size - TRAMPOLINE_BYTES + SUB_BYTES;
	return rule_with_pushed(
		arch, code->offset >= body && code->offset < code->size - 1 ? WORD : 0, rule);
}

static bool rule_from_tables(const struct arch *arch, const struct jit_extent *code,
			     struct cfi_rule *rule)
{
	/* Its addresses are relative, and a function at 0 would count as discarded. */
	const uint64_t start = 4096;
	struct cfi_table *table =
		cfi_table_of_eh_frame(arch, code->eh_frame, start + (code->size + 7) / 8 * 8);
	bool found = cfi_compile(table, start + code->offset, rule);
	cfi_table_free(table);
	return found && !rule->is_root && !rule->is_signal_frame;
}

bool generated_rule(const struct arch *arch, const struct unwind_frame *frame,
		    const struct module *callee, uint64_t time_ns, struct cfi_rule *rule)
{
	struct module *module = frame->place.module;
	bool pushes_return = arch->link == arch->pc;
	struct jit_extent code;
	/* Python holds its jitdump back until it exits, so then only the callee tells. */
	if (!jit_extent_at(module, jit_place(module, frame->place.elf_vaddr, time_ns), &code))
		return pushes_return && is_python(callee) && rule_with_pushed(arch, WORD, rule);
	if (span_starts(span_of(code.name), "py::"))
		return pushes_return && rule_of_trampoline(arch, &code, rule);
	return code.eh_frame.len && rule_from_tables(arch, &code, rule);
}
