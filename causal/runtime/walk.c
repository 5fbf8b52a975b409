/* Walks the calling thread's stack without frame pointers. The launcher reads the unwind tables
 * and leaves one step for each address, so a walk is a hash look-up and two loads a frame. Every
 * load is checked: wrong tables give a short stack, never a crash. */
#include "causal/runtime/runtime.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>

#define DEEPEST_WALK 1024
#define ASK_AGAIN_NS 50000000
#define RED_ZONE_BYTES 128

struct frame {
	uint64_t pc, sp, fp, link;
	bool interrupted; /* `pc` is the instruction itself, not a return address */
};

static struct frame frame_of(const mcontext_t *context)
{
#if defined(__x86_64__)
	const greg_t *registers = context->gregs;
	return (struct frame){registers[REG_RIP], registers[REG_RSP], registers[REG_RBP], 0, true};
#elif defined(__aarch64__)
	return (struct frame){context->pc, context->sp, context->regs[29], context->regs[30], true};
#else
	(void)context;
	return (struct frame){0};
#endif
}

/* The used part of the thread's stack is read directly; other memory, such as a coroutine's
 * stack, through the kernel. */
static bool load(uint64_t lowest, uint64_t address, void *into, size_t size)
{
	uint64_t start = this_thread.stack_start, end = this_thread.stack_end;
	if (lowest >= start && address >= lowest && address < end && end - address >= size) {
		memcpy(into, (const void *)address, size);
		return true;
	}
	struct iovec local = {into, size}, remote = {(void *)address, size};
	return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == (ssize_t)size;
}

static bool step_over_signal(struct frame *frame, const struct step *step)
{
	mcontext_t context;
	uint64_t address = frame->sp + step->frame_offset + offsetof(ucontext_t, uc_mcontext);
	if (!load(UINT64_MAX, address, &context, sizeof context))
		return false;
	*frame = frame_of(&context);
	return true;
}

static bool step_to_caller(struct frame *frame, const struct step *step, uint64_t lowest)
{
	if (step->kind == STEP_SIGNAL)
		return step_over_signal(frame, step);
	if (step->kind < STEP_FROM_SP)
		return false;
	struct frame caller = {.pc = frame->link, .fp = frame->fp};
	caller.sp = (step->kind == STEP_FROM_SP ? frame->sp : frame->fp) + step->frame_offset;
	if (step->kind == STEP_THROUGH_FP && !load(lowest, caller.sp, &caller.sp, sizeof caller.sp))
		return false;
	if (step->return_offset != STEP_IN_REGISTER &&
	    !load(lowest, caller.sp + step->return_offset, &caller.pc, sizeof caller.pc))
		return false;
	uint64_t fp_address =
		step->fp_offset == STEP_AT_FP ? frame->fp : caller.sp + step->fp_offset;
	if (step->fp_offset != STEP_IN_REGISTER &&
	    !load(lowest, fp_address, &caller.fp, sizeof caller.fp))
		return false;
	caller.pc &= PLACE_ADDRESS_MASK; /* drops a signature */
	if (!caller.pc || caller.sp < frame->sp)
		return false;
	*frame = caller;
	return true;
}

/* 0 if there will be no answer. */
static uint32_t ask_launcher(struct shared *shared, uint64_t key)
{
	const struct timespec patience = {0, ASK_AGAIN_NS};
	for (;;) {
		uint32_t answers = shared->answers;
		uint32_t index = *shared_bucket(shared, key);
		if (index || shared->places_full || !runtime_still_wanted(shared))
			return index;
		shared->questions[hash_u64(key) % SHARED_QUESTIONS] = key;
		runtime_ring(shared);
		real_call(SYS_futex, (long)&shared->answers, FUTEX_WAIT, answers, (long)&patience,
			  0, 0);
		this_thread.known_sleeps++;
	}
}

static uint32_t find_place(struct shared *shared, const struct frame *frame, struct walk *walk)
{
	uint64_t key = place_key(shared->generation, frame->pc, frame->interrupted);
	uint32_t index = *shared_bucket(shared, key);
	if (index && shared->places[index % SHARED_PLACES].key == key)
		return index % SHARED_PLACES;
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	index = ask_launcher(shared, key) % SHARED_PLACES;
	walk->asking_ns += clock_ns(CLOCK_MONOTONIC) - start_ns;
	return shared->places[index].key == key ? index : 0;
}

struct walk walk_stack(struct shared *shared, const ucontext_t *context, uint32_t *places)
{
	struct walk walk = {.cut = true};
	struct frame frame = frame_of(&context->uc_mcontext);
	uint64_t lowest = frame.sp - RED_ZONE_BYTES;
	for (unsigned depth = 0; depth < DEEPEST_WALK && frame.pc; depth++) {
		uint32_t index = find_place(shared, &frame, &walk);
		if (!index)
			break;
		const struct place *place = &shared->places[index];
		walk.selected |= place->selected;
		if (places && walk.depth < SHARED_SAMPLE_DEPTH)
			places[walk.depth++] = index;
		walk.cut = place->step.kind != STEP_ROOT;
		if ((walk.selected && !places) || !step_to_caller(&frame, &place->step, lowest))
			break;
	}
	return walk;
}
