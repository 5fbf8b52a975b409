#include "record/unwind/unwind.h"

#include "core/base/bounds.h"
#include "record/unwind/generated.h"
#include "record/unwind/unwind_rules.h"

#define WORD sizeof(uint64_t)
#define LONGEST_CALL_BYTES 7
/* A frame may lead to another stack, and so round in a circle. */
#define MAX_STACK_SWITCHES 64
#define MAX_FRAME_BYTES (8u << 20)
#define MAX_SEARCHED_WORDS 8192
#define MAX_GUESSED_WORDS 512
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
	uint64_t missing_addr;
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

void unwinder_forget(struct unwinder *unwinder, const struct module *module)
{
	unwind_rules_forget(&unwinder->rules, module);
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

static bool read_beyond_copy(void *context, uint64_t runtime_addr, uint64_t *word)
{
	struct walk *walk = context;
	const struct unwind_sample *sample = walk->sample;
	walk->missing_addr = runtime_addr;
	return sample->read && sample->read(sample->context, runtime_addr, word);
}

static void add_frame(struct walk *walk, const struct unwind_frame *frame)
{
	walk->frame = *frame;
	walk->site = unwind_rules_find(&walk->unwinder->rules, frame->place, frame->interrupted);
	if (walk->site->is_trampoline)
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
	/* The vDSO calls nothing outside itself, but its calls leave addresses on many a stack. */
	bool may_call = !frame.place.module || module_kind(frame.place.module) != MODULE_VDSO ||
			frame.place.module == walk->frame.place.module;
	return (may_call && (!before.len || arch->ends_in_call(before))) ||
	       arch->is_signal_return(module_code(frame.place.module, frame.place.elf_vaddr + 1));
}

enum call_match {
	NO_CALL,
	CALL_ELSEWHERE,
	CALL_ANYWHERE, /* through a pointer or a stub */
	CALL_HERE,
};

/* A stack is littered with the return addresses of finished calls. Most of them were direct, and so
 * show whether they led to the function in hand, which starts between the two ELF addresses. */
static enum call_match match_call(const struct walk *walk, uint64_t word, uint64_t lowest_start,
				  uint64_t highest_start)
{
	struct unwind_frame caller;
	if (!locate(walk, word & walk->arch->address_mask, false, &caller))
		return NO_CALL;
	struct span before = code_before(caller.place);
	int64_t distance;
	size_t offset;
	if (!before.len || !may_be_return_address(walk, word))
		return NO_CALL;
	if (!walk->arch->direct_call(before, &distance))
		return CALL_ANYWHERE;
	uint64_t target = caller.place.elf_vaddr + 1 + distance;
	if (caller.place.module == walk->frame.place.module && target >= lowest_start &&
	    target <= highest_start)
		return CALL_HERE;
	return module_plt_at(caller.place.module, target, &offset).len ? CALL_ANYWHERE
								       : CALL_ELSEWHERE;
}

/* A thread that waits in the kernel shows only `pc` and `sp`. The prologue tells how far up the
 * frame pointer is at least, and the return address beside it confirms the place. If the frame has
 * grown, a call to this very function is better evidence than a nearer one through a pointer. */
static enum unwind_end recover_frame_pointer(struct walk *walk, const struct cfi_rule *rule)
{
	const struct arch *arch = walk->arch;
	struct unwind_place place = walk->frame.place;
	struct prologue prologue = unwind_rules_prologue(&walk->unwinder->rules, place, rule);
	int32_t return_slot = unwind_rule_slot(rule, rule->return_register);
	uint64_t expected = walk->registers.value[arch->sp] + prologue.frame_size, found = 0, word;
	for (size_t i = 0; return_slot && i < MAX_SEARCHED_WORDS; i++) {
		uint64_t cfa = expected + i * WORD;
		if (!cfi_read(&walk->memory, cfa + return_slot, &word))
			break;
		enum call_match match =
			match_call(walk, word, prologue.lowest_start, place.elf_vaddr);
		bool is_sure = match == CALL_HERE || (i == 0 && match == CALL_ANYWHERE);
		/* In the expected place any call may do, as it may have led here by a jump. */
		if (is_sure ||
		    (!found && (i ? match == CALL_ANYWHERE : may_be_return_address(walk, word))))
			found = cfa;
		if (is_sure)
			break;
	}
	if (!found)
		return UNWIND_NO_REGISTER;
	if (found != expected)
		note_inference(walk);
	registers_set(&walk->registers, arch->fp, found - rule->cfa_offset);
	return STEPPED;
}

/* On aarch64 a frame pointer does not tell where its frame ends, so `sp` is only a lower bound. The
 * caller's own frame pointer, which points at the slots of `fp` and `link`, tells more. The kernel
 * points it at a copy of that pair instead, above a signal frame of unknown size. */
static void correct_stack_pointer(struct walk *walk, const struct cfi_rule *rule)
{
	const struct arch *arch = walk->arch;
	uint64_t *sp = &walk->registers.value[arch->sp], fp = walk->registers.value[arch->fp];
	int64_t slot = unwind_rule_slot(rule, arch->fp);
	if (!slot || rule->cfa_expression.count || rule->cfa_register != arch->sp)
		return;
	if (!rule->is_signal_frame) {
		*sp = fp - slot - rule->cfa_offset;
		return;
	}
	uint64_t pair[2], saved[2];
	if (!cfi_read(&walk->memory, fp, &pair[0]) || !cfi_read(&walk->memory, fp + WORD, &pair[1]))
		return;
	for (uint64_t at = *sp + slot; at < fp && cfi_read(&walk->memory, at, &saved[0]);
	     at += WORD)
		if (saved[0] == pair[0] && cfi_read(&walk->memory, at + WORD, &saved[1]) &&
		    saved[1] == pair[1]) {
			*sp = at - slot;
			return;
		}
}

static enum unwind_end step_by_rule(struct walk *walk, const struct cfi_rule *rule)
{
	const struct arch *arch = walk->arch;
	struct registers *registers = &walk->registers;
	if (rule->is_root)
		return UNWIND_ROOT;
	if (walk->came_by_frame_pointer && arch->link != arch->pc)
		correct_stack_pointer(walk, rule);
	if (rule->cfa_register == arch->fp && !registers_has(registers, arch->fp) &&
	    !rule->cfa_expression.count && recover_frame_pointer(walk, rule) != STEPPED)
		return UNWIND_NO_REGISTER;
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
	registers->known = 0;
	registers_set(registers, arch->fp, caller_fp);
	registers_set(registers, arch->sp, fp + 2 * WORD);
	registers_set(registers, arch->pc, return_addr & arch->address_mask);
	walk->came_by_frame_pointer = true;
	return STEPPED;
}

/* Where a function without tables may have its return address. */
struct guess {
	enum call_match match;
	uint64_t return_addr, caller_sp;
	bool on_top; /* nothing has been pushed, so the registers are the caller's */
};

/* Searches upwards for a call to this very function. Failing that, gives the nearest call. */
static struct guess guess_caller(const struct walk *walk)
{
	const struct arch *arch = walk->arch;
	const struct registers *registers = &walk->registers;
	uint64_t start = walk->site->function_start, sp = registers->value[arch->sp], word;
	uint64_t highest = start ? start : walk->frame.place.elf_vaddr;
	if (arch->link != arch->pc) {
		if (!walk->frame.interrupted || !registers_has(registers, arch->link))
			return (struct guess){NO_CALL};
		word = registers->value[arch->link];
		return (struct guess){match_call(walk, word, start, highest), word, sp, true};
	}
	/* Without a symbol there is too little to go by, except in a leaf. */
	size_t count = start ? MAX_GUESSED_WORDS : walk->frame.interrupted ? 2 : 0;
	struct guess nearest = {NO_CALL};
	for (size_t i = 0; i < count && cfi_read(&walk->memory, sp, &word); i++, sp += WORD) {
		struct guess guess = {match_call(walk, word, start, highest), word, sp + WORD,
				      i == 0};
		if (guess.match == CALL_HERE)
			return guess;
		if (nearest.match == NO_CALL)
			nearest = guess;
		/* This is the return address of a frame with a frame pointer, ours or a caller's.
		 */
		if (registers_has(registers, arch->fp) && sp == registers->value[arch->fp] + WORD &&
		    may_be_return_address(walk, word))
			break;
	}
	return nearest;
}

static enum unwind_end step_by_guess(struct walk *walk, struct guess guess)
{
	const struct arch *arch = walk->arch;
	struct registers *registers = &walk->registers;
	/* If it keeps a frame pointer after all, that gives the caller's too. */
	if (!guess.on_top && registers_has(registers, arch->fp) &&
	    registers->value[arch->fp] == guess.caller_sp - 2 * WORD)
		return step_by_frame_pointer(walk);
	registers->known &= guess.on_top ? arch->callee_saved : 0;
	registers_set(registers, arch->sp, guess.caller_sp);
	registers_set(registers, arch->pc, guess.return_addr & arch->address_mask);
	return STEPPED;
}

static enum unwind_end step_without_clue(struct walk *walk)
{
	struct guess guess = guess_caller(walk);
	if (guess.match == CALL_HERE ||
	    (guess.match == CALL_ANYWHERE && guess.on_top && walk->frame.interrupted))
		return step_by_guess(walk, guess);
	enum unwind_end end = step_by_frame_pointer(walk);
	if (end != STEPPED && guess.match == CALL_ANYWHERE)
		return step_by_guess(walk, guess);
	return end == UNWIND_NO_REGISTER ? UNWIND_NO_CFI : end;
}

static bool has_return_address_on_top(const struct walk *walk)
{
	uint64_t word;
	return cfi_read(&walk->memory, walk->registers.value[walk->arch->sp], &word) &&
	       may_be_return_address(walk, word);
}

/* False, with nothing changed, if the frame pointer is all that there is to go by. */
static bool step_in_generated_code(struct walk *walk)
{
	const struct arch *arch = walk->arch;
	const struct unwinder *unwinder = walk->unwinder;
	struct registers registers = walk->registers;
	size_t count = unwinder->frames.count;
	struct cfi_rule rule;
	if (!walk->frame.place.module || is_binary(walk->frame.place.module) ||
	    (registers_has(&registers, arch->fp) &&
	     registers.value[arch->fp] == registers.value[arch->sp]) ||
	    !generated_rule(arch, &walk->frame,
			    count > 1 ? unwinder->frames.items[count - 2].place.module : NULL,
			    walk->sample->time_ns, &rule) ||
	    cfi_step(arch, &rule, &walk->memory, &registers) != CFI_OK ||
	    !may_be_return_address(walk, registers.value[arch->pc]))
		return false;
	walk->registers = registers;
	return true;
}

static bool step_by_traced_rule(struct walk *walk)
{
	struct registers before = walk->registers;
	if (step_by_rule(walk, &walk->site->rule) == STEPPED &&
	    may_be_return_address(walk, walk->registers.value[walk->arch->pc]))
		return true;
	walk->registers = before;
	return false;
}

static enum unwind_end step(struct walk *walk)
{
	enum site_kind kind = walk->site->kind;
	if (kind == SITE_RULE)
		return step_by_rule(walk, &walk->site->rule);
	if (kind == SITE_FRAME_POINTER)
		return step_in_generated_code(walk) ? STEPPED : step_by_frame_pointer(walk);
	if (kind == SITE_CLONE)
		return has_return_address_on_top(walk) ? step_by_rule(walk, &walk->site->rule)
						       : UNWIND_ROOT;
	enum unwind_end end = kind == SITE_LIKELY_RULE ? step_by_rule(walk, &walk->site->rule)
			      : kind == SITE_TRACED_RULE && step_by_traced_rule(walk)
				      ? STEPPED
				      : step_without_clue(walk);
	if (end == STEPPED)
		note_inference(walk);
	return end;
}

/* As Rust's stacker does, to grow. The stack before may lie anywhere. */
static bool has_switched_stacks(const struct walk *walk, uint64_t callee_sp)
{
	const struct unwind_sample *sample = walk->sample;
	uint64_t sp = walk->registers.value[walk->arch->sp], word;
	return walk->site->kind == SITE_RULE && sp != callee_sp && sample->read &&
	       sample->read(sample->context, sp, &word);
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
		bool switched = interrupted || (!advanced && has_switched_stacks(walk, callee_sp));
		if ((!advanced || *sp == callee_sp) && switched &&
		    ++walk->stack_switches > MAX_STACK_SWITCHES)
			return UNWIND_BAD_FRAME;
		struct unwind_frame caller;
		if ((!advanced && !switched) || !locate(walk, *pc, interrupted, &caller))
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
	if (walk->site->keeps_frame_pointer)
		return true;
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
		/* Go plants the return address that ends a stack, with no call before it. */
		if (!keeps_frame_pointer(walk) ||
		    !locate(walk, sample->chain[at] & walk->arch->address_mask, false, &caller) ||
		    !(may_be_return_address(walk, sample->chain[at]) ||
		      (walk->site->keeps_frame_pointer && unwind_place_is_start(caller.place))))
			break;
		add_frame(walk, &caller);
	}
}

/* No frame is so large, so a register was wrong and a longer copy would not have helped. A C++
 * exception or a Rust panic overwrites the saved ones just before it lands. */
static bool is_far_from_frame(const struct walk *walk, uint64_t runtime_addr)
{
	return runtime_addr - walk->registers.value[walk->arch->sp] > MAX_FRAME_BYTES;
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
	uint64_t missing_addr = 0;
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
						  read_beyond_copy, &walk};
		end = walk_copy(&walk);
		if (end == UNWIND_COPY_SHORT) {
			missing_addr = walk.missing_addr;
			size_t count = unwinder->frames.count;
			if (walk.site->has_left_stack)
				end = UNWIND_BAD_FRAME;
			follow_chain(&walk);
			if (count == unwinder->frames.count && count < MAX_STACK_DEPTH &&
			    is_far_from_frame(&walk, missing_addr))
				end = UNWIND_BAD_FRAME;
		}
		if (end != UNWIND_ROOT && has_reached_start(&walk))
			end = UNWIND_ROOT;
	}
	return (struct unwind_result){unwinder->frames.items, unwinder->frames.count, end,
				      walk.inferred_in,
				      end == UNWIND_COPY_SHORT ? missing_addr : 0};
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
