#include "record/unwind.h"

#include "core/bounds.h"
#include "record/unwind_rules.h"

#define WORD sizeof(uint64_t)
#define LONGEST_CALL_BYTES 7
/* A signal frame may lead to another stack, and so round in a circle. */
#define MAX_STACK_SWITCHES 16
#define MAX_FRAME_BYTES (8u << 20)
#define MAX_SEARCHED_WORDS 8192
/* Not an end: the caller was found. */
#define STEPPED UNWIND_END_COUNT

struct unwinder {
	struct unwind_rules rules;
	ARRAY(struct unwind_frame) frames;
};

struct walk {
	const struct arch *arch;
	struct unwinder *unwinder;
	const struct unwind_sample *sample;
	struct cfi_memory memory;
	/* The frame in hand. */
	struct registers registers;
	struct unwind_frame frame;
	const struct site *site;
	bool came_by_frame_pointer;

	unsigned stack_switches;
	struct module *inferred_in;
};

struct unwinder *unwinder_new(const struct arch *arch)
{
	struct unwinder *unwinder = mem_zalloc(1, sizeof *unwinder);
	unwinder->rules.arch = arch;
	return unwinder;
}

void unwinder_free(struct unwinder *unwinder)
{
	if (!unwinder)
		return;
	unwind_rules_release(&unwinder->rules);
	free(unwinder->frames.items);
	free(unwinder);
}

static bool is_binary(const struct module *module)
{
	return module && module_kind(module) != MODULE_JIT;
}

static bool locate(const struct walk *walk, uint64_t runtime_addr, bool interrupted,
		   struct unwind_frame *frame)
{
	*frame = (struct unwind_frame){runtime_addr, .interrupted = interrupted};
	return walk->sample->locate(walk->sample->context, runtime_addr - !interrupted,
				    &frame->place);
}

static void add_frame(struct walk *walk, const struct unwind_frame *frame)
{
	walk->frame = *frame;
	walk->site = unwind_rules_find(&walk->unwinder->rules, frame->place, frame->interrupted);
	/* A handler returns to the first instruction of the trampoline, not to after a call. */
	if (walk->site->rule.is_signal_frame && !frame->interrupted)
		walk->frame.place.elf_vaddr++;
	ARRAY_PUSH(&walk->unwinder->frames, walk->frame);
}

static void note_inference(struct walk *walk)
{
	if (!walk->inferred_in && is_binary(walk->frame.place.module))
		walk->inferred_in = walk->frame.place.module;
}

/* The code that ends at the return address of a frame; empty if we do not have it. */
static struct span code_before(struct unwind_place place)
{
	for (size_t len = LONGEST_CALL_BYTES; len && is_binary(place.module); len--) {
		struct span code = module_code(place.module, place.elf_vaddr + 1 - len);
		if (code.len >= len)
			return span_take(code, len);
	}
	return SPAN("");
}

/* Code that we do not have gets the benefit of the doubt. */
static bool may_be_return_address(const struct walk *walk, uint64_t word)
{
	const struct arch *arch = walk->arch;
	struct unwind_frame frame;
	if (!locate(walk, word & arch->address_mask, false, &frame))
		return false;
	struct span before = code_before(frame.place);
	return !before.len || arch->ends_in_call(before) ||
	       arch->is_signal_return(module_code(frame.place.module, frame.place.elf_vaddr + 1));
}

/* A stack is littered with the return addresses of finished calls. Most of them were direct, and
 * so show that they did not lead to the function in hand, which starts at `lowest_start` or later.
 */
static bool returns_from_frame(const struct walk *walk, uint64_t word, uint64_t lowest_start)
{
	struct unwind_place callee = walk->frame.place;
	struct unwind_frame caller;
	int64_t distance;
	size_t offset;
	if (!may_be_return_address(walk, word) ||
	    !locate(walk, word & walk->arch->address_mask, false, &caller) ||
	    !code_before(caller.place).len)
		return false;
	if (!walk->arch->direct_call(code_before(caller.place), &distance))
		return true;
	uint64_t target = caller.place.elf_vaddr + 1 + distance;
	if (caller.place.module != callee.module)
		return module_plt_at(caller.place.module, target, &offset).len;
	return target >= lowest_start && target <= callee.elf_vaddr;
}

/* A thread that waits in the kernel shows only `pc` and `sp`. The prologue tells how far up the
 * frame pointer is at least, and the return address beside it confirms the place. */
static enum unwind_end recover_frame_pointer(struct walk *walk, const struct cfi_rule *rule)
{
	const struct arch *arch = walk->arch;
	int32_t return_slot = unwind_rule_slot(rule, rule->return_register);
	struct prologue prologue =
		unwind_rules_prologue(&walk->unwinder->rules, walk->frame.place, rule);
	uint64_t cfa = walk->registers.value[arch->sp] + prologue.frame_size;
	for (size_t i = 0; return_slot && i < MAX_SEARCHED_WORDS; i++, cfa += WORD) {
		uint64_t word;
		if (!cfi_read(&walk->memory, cfa + return_slot, &word))
			break;
		/* In the expected place any call will do, as it may have led here by a jump. */
		if (i ? !returns_from_frame(walk, word, prologue.lowest_start)
		      : !may_be_return_address(walk, word))
			continue;
		if (i)
			note_inference(walk);
		registers_set(&walk->registers, arch->fp, cfa - rule->cfa_offset);
		return STEPPED;
	}
	return UNWIND_NO_REGISTER;
}

static enum unwind_end step_by_rule(struct walk *walk, const struct cfi_rule *rule)
{
	const struct arch *arch = walk->arch;
	struct registers *registers = &walk->registers;
	if (rule->is_root)
		return UNWIND_ROOT;
	if (!rule->cfa_expression.count) {
		/* On aarch64 a frame pointer does not tell where its frame ends. The caller's own
		 * frame pointer, which points at a known slot, does. */
		int32_t slot = walk->came_by_frame_pointer && arch->link != arch->pc &&
					       rule->cfa_register == arch->sp
				       ? unwind_rule_slot(rule, arch->fp)
				       : 0;
		if (slot)
			registers->value[arch->sp] =
				registers->value[arch->fp] - slot - rule->cfa_offset;
		if (rule->cfa_register == arch->fp && !registers_has(registers, arch->fp) &&
		    recover_frame_pointer(walk, rule) != STEPPED)
			return UNWIND_NO_REGISTER;
	}
	static const enum unwind_end ends[] = {
		[CFI_OK] = STEPPED,
		[CFI_NO_MEMORY] = UNWIND_COPY_SHORT,
		[CFI_NO_REGISTER] = UNWIND_NO_REGISTER,
		[CFI_BAD_RULE] = UNWIND_BAD_FRAME,
	};
	enum cfi_outcome outcome = cfi_step(arch, rule, &walk->memory, registers);
	walk->came_by_frame_pointer &= outcome != CFI_OK;
	return ends[outcome];
}

/* The frame pointer points at the caller's, and the return address follows that. */
static enum unwind_end step_by_frame_pointer(struct walk *walk)
{
	const struct arch *arch = walk->arch;
	struct registers *registers = &walk->registers;
	if (!registers_has(registers, arch->fp))
		return UNWIND_NO_REGISTER;
	uint64_t fp = registers->value[arch->fp], caller_fp, return_addr;
	if (fp % WORD || fp - registers->value[arch->sp] > MAX_FRAME_BYTES)
		return UNWIND_NO_CFI;
	if (!cfi_read(&walk->memory, fp, &caller_fp) ||
	    !cfi_read(&walk->memory, fp + WORD, &return_addr))
		return UNWIND_COPY_SHORT;
	if (!may_be_return_address(walk, return_addr))
		return UNWIND_NO_CFI;
	note_inference(walk);
	registers->known = 0;
	registers_set(registers, arch->fp, caller_fp);
	registers_set(registers, arch->sp, fp + 2 * WORD);
	registers_set(registers, arch->pc, return_addr & arch->address_mask);
	walk->came_by_frame_pointer = true;
	return STEPPED;
}

/* For a function that has pushed this many words and nothing else. */
static bool step_from_leaf(struct walk *walk, size_t pushed_words)
{
	const struct arch *arch = walk->arch;
	struct registers *registers = &walk->registers;
	uint64_t sp = registers->value[arch->sp], return_addr;
	if (arch->link == arch->pc) {
		sp += (pushed_words + 1) * WORD;
		if (!cfi_read(&walk->memory, sp - WORD, &return_addr))
			return false;
	} else {
		if (pushed_words || !registers_has(registers, arch->link))
			return false;
		return_addr = registers->value[arch->link];
	}
	uint64_t start;
	module_symbol_at(walk->frame.place.module, walk->frame.place.elf_vaddr, &start);
	if (!returns_from_frame(walk, return_addr, start))
		return false;
	note_inference(walk);
	registers->known &= arch->callee_saved;
	registers_set(registers, arch->sp, sp);
	registers_set(registers, arch->pc, return_addr & arch->address_mask);
	return true;
}

static enum unwind_end step(struct walk *walk)
{
	enum site_kind kind = walk->site->kind;
	if (kind == SITE_LIKELY_RULE)
		note_inference(walk);
	if (kind == SITE_RULE || kind == SITE_LIKELY_RULE)
		return step_by_rule(walk, &walk->site->rule);
	bool may_be_leaf = kind == SITE_UNKNOWN && walk->frame.interrupted;
	if (may_be_leaf && step_from_leaf(walk, 0))
		return STEPPED;
	enum unwind_end end = step_by_frame_pointer(walk);
	return end != STEPPED && may_be_leaf && step_from_leaf(walk, 1) ? STEPPED : end;
}

static enum unwind_end walk_copy(struct walk *walk)
{
	const struct arch *arch = walk->arch;
	const uint64_t *pc = &walk->registers.value[arch->pc],
		       *sp = &walk->registers.value[arch->sp];
	while (walk->unwinder->frames.count < MAX_STACK_DEPTH) {
		uint64_t callee_sp = *sp;
		enum unwind_end end = step(walk);
		if (end != STEPPED)
			return end;
		bool interrupted = walk->site->rule.is_signal_frame;
		if (!*pc && !interrupted && walk->site->kind == SITE_RULE)
			return UNWIND_ROOT;
		/* Only a function that was interrupted can have a frame of no size. */
		bool advanced = *sp > callee_sp || (*sp == callee_sp && walk->frame.interrupted);
		if ((!advanced || *sp == callee_sp) && interrupted &&
		    ++walk->stack_switches > MAX_STACK_SWITCHES)
			return UNWIND_BAD_FRAME;
		struct unwind_frame caller;
		if ((!advanced && !interrupted) || !locate(walk, *pc, interrupted, &caller))
			return UNWIND_BAD_FRAME;
		add_frame(walk, &caller);
	}
	return UNWIND_COPY_SHORT;
}

/* Whether the frame pointer is this frame's own, so that the kernel's chain has its caller. */
static bool keeps_frame_pointer(const struct walk *walk)
{
	const struct arch *arch = walk->arch;
	const struct cfi_rule *rule = &walk->site->rule;
	if (walk->site->kind != SITE_RULE)
		return walk->site->kind == SITE_FRAME_POINTER;
	int32_t slot = unwind_rule_slot(rule, arch->fp);
	if (!slot || rule->is_signal_frame || rule->cfa_expression.count ||
	    unwind_rule_slot(rule, arch->link) != (int64_t)slot + (int64_t)WORD)
		return false;
	return arch->link != arch->pc ||
	       (rule->cfa_register == arch->fp && rule->cfa_offset == -(int64_t)slot);
}

/* Where the chain has the caller of the frame in hand, found by following it through the copy as
 * the kernel did. 0 if it never passes this frame. */
static size_t place_in_chain(const struct walk *walk)
{
	const struct unwind_sample *sample = walk->sample;
	unsigned number = walk->arch->fp;
	if (!registers_has(sample->registers, number) || !registers_has(&walk->registers, number))
		return 0;
	uint64_t fp = sample->registers->value[number];
	for (size_t at = 1; at < sample->chain_count; at++) {
		if (fp == walk->registers.value[number])
			return at;
		if (!cfi_read(&walk->memory, fp, &fp))
			break;
	}
	return 0;
}

static void follow_chain(struct walk *walk)
{
	const struct unwind_sample *sample = walk->sample;
	for (size_t at = place_in_chain(walk); at && at < sample->chain_count; at++) {
		struct unwind_frame caller;
		if (!keeps_frame_pointer(walk) || !may_be_return_address(walk, sample->chain[at]) ||
		    !locate(walk, sample->chain[at] & walk->arch->address_mask, false, &caller))
			break;
		add_frame(walk, &caller);
	}
}

/* C libraries rarely keep frame pointers, so a chain ends just outside main(). */
static bool has_reached_start(const struct walk *walk)
{
	const struct unwinder *unwinder = walk->unwinder;
	if (walk->site->rule.is_root || unwind_place_is_start(walk->frame.place))
		return true;
	if (unwinder->frames.count < 2)
		return false;
	struct unwind_place callee = unwinder->frames.items[unwinder->frames.count - 2].place;
	uint64_t start;
	return callee.module && callee.module != walk->frame.place.module &&
	       span_is(span_of(module_symbol_at(callee.module, callee.elf_vaddr, &start)), "main");
}

struct unwind_result unwinder_walk(struct unwinder *unwinder, const struct unwind_sample *sample)
{
	const struct arch *arch = unwinder->rules.arch;
	struct walk walk = {arch, unwinder, sample, .registers = *sample->registers};
	enum unwind_end end = UNWIND_NO_REGISTER;
	unwinder->frames.count = 0;
	if (registers_has(&walk.registers, arch->pc)) {
		uint64_t pc = walk.registers.value[arch->pc];
		struct unwind_frame first;
		if (!locate(&walk, pc, true, &first))
			first.place = (struct unwind_place){NULL, pc};
		add_frame(&walk, &first);
	}
	if (unwinder->frames.count && registers_has(&walk.registers, arch->sp)) {
		walk.memory = (struct cfi_memory){walk.registers.value[arch->sp], sample->stack,
						  sample->read, sample->context};
		end = walk_copy(&walk);
		if (end == UNWIND_COPY_SHORT)
			follow_chain(&walk);
		if (end != UNWIND_ROOT && has_reached_start(&walk))
			end = UNWIND_ROOT;
	}
	return (struct unwind_result){unwinder->frames.items, unwinder->frames.count, end,
				      walk.inferred_in};
}

const char *unwind_end_text(enum unwind_end end)
{
	static const char *const texts[UNWIND_END_COUNT] = {
		[UNWIND_ROOT] = "the stack ends there",
		[UNWIND_COPY_SHORT] = "the stack is deeper than the copy",
		[UNWIND_NO_CFI] = "the code has neither unwind tables nor frame pointers",
		[UNWIND_NO_REGISTER] = "the sample lacks a register that the unwind tables need",
		[UNWIND_BAD_FRAME] = "the unwind tables do not lead to a caller",
		[UNWIND_COPY_HOLE] = "the copy ends at a stack page that was never touched",
		[UNWIND_BAD_CHAIN] = "they were recorded by frame pointers and the code keeps none",
	};
	return texts[end];
}
