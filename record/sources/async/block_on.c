#include "record/sources/async/block_on.h"

#include "record/sources/thread_capture.h"

#include <dwarf.h>

#define MAX_STACK_BYTES (1u << 20)
#define MAX_NESTING 200
/* A thread that is blocked where it was before is unwound only this seldom. */
#define LOOKS_PER_UNWINDING 32
/* A new choice of the future's place is challenged without that delay, this often. */
#define FIRST_CHALLENGES 2

struct block_on_finder {
	struct async_programs *programs;
	struct thread_capture capture;
	struct unwinder *unwinder;
	ARRAY(struct module *) modules; /* that the unwinder has rules of */
	struct address_space *space;
};

struct block_on_finder *block_on_finder_new(struct async_programs *programs)
{
	struct block_on_finder *finder = mem_zalloc(1, sizeof *finder);
	finder->programs = programs;
	finder->unwinder = unwinder_new(arch_native());
	return finder;
}

void block_on_finder_free(struct block_on_finder *finder)
{
	if (!finder)
		return;
	unwinder_free(finder->unwinder);
	for (size_t i = 0; i < finder->modules.count; i++)
		module_unref(finder->modules.items[i]);
	free(finder->modules.items);
	thread_capture_release(&finder->capture);
	free(finder);
}

static bool locate(void *context, uint64_t runtime_addr, struct unwind_place *place)
{
	struct block_on_finder *finder = context;
	if (!address_space_locate(finder->space, runtime_addr, place))
		return false;
	for (size_t i = 0; i < finder->modules.count; i++)
		if (finder->modules.items[i] == place->module)
			return true;
	ARRAY_PUSH(&finder->modules, module_ref(place->module));
	return true;
}

struct waiting_call {
	const struct unwind_frame *frame;
	/* The thread is idle or polls a task, which it does only after a poll of the future. */
	bool is_at_rest;
};

/* The outermost of the block_on() calls in which the thread waits. It has no frame if the thread is
 * in none, or is polling their future. */
static struct waiting_call find_call(struct block_on_finder *finder, struct unwind_result stack)
{
	struct waiting_call call = {0};
	bool in_future = false, is_at_rest = false;
	for (const struct unwind_frame *frame = stack.frames; frame < stack.frames + stack.count;
	     frame++) {
		struct async_functions functions = async_programs_functions(
			finder->programs, frame->place.module, frame->place.elf_vaddr);
		for (size_t i = functions.count; i--;) {
			const struct async_function *function = &functions.items[i];
			bool polls = function->future && future_is_shown(span_of(function->future));
			bool polls_task = function->role == TOKIO_POLLS_TASK;
			if (call.frame && (polls || polls_task))
				return call;
			in_future = (in_future || polls) && !polls_task;
			/* A LocalSet runs its tasks within a poll of the future. */
			is_at_rest = (is_at_rest || polls_task || function->role == TOKIO_PARKS) &&
				     function->role != TOKIO_SCHEDULES;
			if (function->role != TOKIO_BLOCKS_ON)
				continue;
			if (in_future)
				return (struct waiting_call){0};
			call = (struct waiting_call){frame, is_at_rest};
		}
	}
	return call;
}

/* The type argument F of a function, which may be given where the function is declared. */
static bool future_argument(Dwarf_Die function, Dwarf_Die *type)
{
	for (int hops = 0; hops < MAX_NESTING; hops++) {
		Dwarf_Die child;
		FOR_EACH_CHILD (child, &function)
			if (dwarf_tag(&child) == DW_TAG_template_type_parameter &&
			    span_is(span_of(dwarf_diename(&child)), "F"))
				return rust_entry_referred(&child, DW_AT_type, type);
		if (!rust_entry_referred(&function, DW_AT_abstract_origin, &function) &&
		    !rust_entry_referred(&function, DW_AT_specification, &function))
			break;
	}
	return false;
}

/* Without the Pin and the pointer around it. */
static struct rust_type *unwrap(struct rust_type *type)
{
	for (int hops = 0; hops < MAX_NESTING; hops++) {
		if (rust_type_owns(rust_type_complete(type)) && type->target)
			type = type->target;
		else if (span_starts(span_of(type->name), "Pin<") && type->field_count)
			type = type->fields[0].type;
		else
			break;
	}
	return type;
}

static struct rust_type *future_type_at(struct future_walk *walk, uint64_t elf_vaddr)
{
	Dwarf_Die scope, child, type;
	bool goes_on = rust_index_function_at(walk->index, elf_vaddr, &scope);
	for (int depth = 0; goes_on && depth < MAX_NESTING; depth++) {
		if (span_starts(span_of(dwarf_diename(&scope)), "block_on<") &&
		    future_argument(scope, &type))
			return unwrap(rust_type_of(walk->types, &type));
		goes_on = false;
		FOR_EACH_CHILD (child, &scope)
			if ((goes_on = dwarf_haspc(&child, elf_vaddr) > 0))
				break;
		scope = child;
	}
	return NULL;
}

struct best_place {
	uint64_t address;
	int evidence;
	bool is_tied;
};

static void consider(struct best_place *best, struct future_walk *walk, struct rust_part future)
{
	if (future.offset == best->address ||
	    (future.type->alignment && future.offset % future.type->alignment))
		return;
	int evidence = future_walk_evidence(walk, future);
	if (evidence > best->evidence)
		*best = (struct best_place){future.offset, evidence};
	else if (evidence == best->evidence)
		best->is_tied = true;
}

/* The copies that moving it left behind are in the state before the first poll, and do not count.
 */
static struct best_place search(struct future_walk *walk, struct rust_type *type, uint64_t sp,
				struct span stack)
{
	struct best_place best = {0};
	target_memory_forget(walk->memory);
	target_memory_fetch(walk->memory, sp, stack.len);
	for (size_t at = 0; at + type->size <= stack.len; at++)
		consider(&best, walk, (struct rust_part){type, sp + at});
	for (size_t at = 0; at + sizeof(uint64_t) <= stack.len; at += sizeof(uint64_t)) {
		uint64_t pointer = hash_load(stack.ptr + at);
		if (pointer - sp >= stack.len && target_memory_anonymous(walk->memory, pointer))
			consider(&best, walk, (struct rust_part){type, pointer});
	}
	return best;
}

static bool has_state(struct rust_type *future)
{
	return rust_type_complete(future)->is_coroutine || rust_type_holds_futures(future);
}

/* 0 or less if the future is not where it was. */
static int evidence_in_place(struct future_walk *walk, struct rust_part future)
{
	if (!future.offset || !has_state(future.type))
		return future.offset != 0;
	target_memory_fetch(walk->memory, future.offset,
			    future.type->size < MAX_STACK_BYTES ? future.type->size
								: MAX_STACK_BYTES);
	return future_walk_evidence(walk, future);
}

/* Something on a stack always looks a little like the future, and wins a search that is made during
 * a poll. So a choice is challenged again, soon at first and then ever more seldom. */
static void place_future(struct block_on *thread, struct future_walk *walk, bool is_at_rest,
			 uint64_t sp, struct span stack)
{
	if (!has_state(thread->future.type)) {
		thread->future.offset = sp; /* nothing of it is read */
		thread->sightings++;
		return;
	}
	int evidence = evidence_in_place(walk, thread->future);
	if (evidence <= 0)
		*thread =
			(struct block_on){thread->tid, {thread->future.type}, .call = thread->call};
	else if (evidence > thread->evidence)
		thread->evidence = evidence;
	if (!is_at_rest)
		return;
	thread->sightings++;
	if (thread->sightings & (thread->sightings - 1))
		return;
	struct best_place best = search(walk, thread->future.type, sp, stack);
	if (best.evidence <= thread->evidence)
		return;
	thread->future.offset = best.is_tied ? 0 : best.address;
	thread->evidence = best.evidence;
	thread->sightings = 0;
}

static enum block_on_state state_while_running(const struct block_on *thread)
{
	return thread->future.offset ? BLOCK_ON_BUSY : BLOCK_ON_NONE;
}

enum block_on_state block_on_examine(struct block_on_finder *finder, struct block_on *thread,
				     pid_t pid, struct address_space *space,
				     struct future_walk *walk)
{
	struct thread_capture *capture = &finder->capture;
	enum thread_capture_state state = thread_capture_find_blocked(capture, pid, thread->tid);
	if (state != CAPTURE_BLOCKED)
		return state == CAPTURE_RUNNING ? state_while_running(thread) : BLOCK_ON_NONE;
	uint64_t sp = capture->registers.value[arch_native()->sp];
	uint64_t pc = capture->registers.value[arch_native()->pc];
	target_memory_forget(walk->memory);
	if (thread->credit && sp == thread->sp && pc == thread->pc &&
	    evidence_in_place(walk, thread->future) > 0) {
		thread->credit--;
		return BLOCK_ON_WAITING;
	}
	struct span stack = thread_capture_sample(capture, thread->tid, MAX_STACK_BYTES).stack;
	finder->space = space;
	struct unwind_result walked = unwinder_walk(
		finder->unwinder, &(struct unwind_sample){&capture->registers, stack,
							  .locate = locate, .context = finder});
	struct waiting_call waiting = find_call(finder, walked);
	const struct unwind_frame *frame = waiting.frame;
	if (!frame ||
	    async_programs_find(finder->programs, frame->place.module)->index != walk->index)
		return BLOCK_ON_NONE;

	uint64_t call = 0;
	for (const struct unwind_frame *outer = frame; outer < walked.frames + walked.count;
	     outer++)
		call = hash_u64(call ^ outer->runtime_addr);
	if (call != thread->call)
		*thread = (struct block_on){
			thread->tid, {future_type_at(walk, frame->place.elf_vaddr)}, .call = call};
	if (!thread->future.type)
		return BLOCK_ON_HIDDEN;

	struct block_on updated = *thread;
	place_future(&updated, walk, waiting.is_at_rest, sp, stack);
	if (updated.future.offset != thread->future.offset &&
	    !thread_capture_still_blocked(capture, pid, thread->tid))
		return state_while_running(thread);
	*thread = updated;
	thread->sp = sp;
	thread->pc = pc;
	thread->credit = thread->sightings < FIRST_CHALLENGES ? 0 : LOOKS_PER_UNWINDING;
	return thread->future.offset ? BLOCK_ON_WAITING : BLOCK_ON_HIDDEN;
}
