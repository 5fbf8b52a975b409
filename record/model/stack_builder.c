#include "record/model/stack_builder.h"

#include "record/unwind/precise.h"
#include "symbols/generated/jit.h"

#include <linux/perf_event.h>

/* No record has room for more of a stack. */
#define MAX_COPY_BYTES 65536
/* Its frames stand between a program's and the C library's, but are no part of either. */
#define OWN_LIBRARY "libflamekit-timer.so"

struct chain {
	const uint64_t *items;
	size_t count;
};

struct known_frame {
	struct recording_address address;
	uint32_t frame;
};

struct stack_builder {
	struct recording *recording;
	struct unwinder *unwinder;
	struct module *kernel;
	/* The sample at hand: its process's mappings, and its addresses, innermost first. */
	struct address_space space;
	uint64_t time_ns;
	const struct event_sample *sample;
	ARRAY(struct recording_address) addresses;
	/* The sample before, outermost first. Most callers are the same, and need no look-up. */
	ARRAY(struct known_frame) previous;
	struct stack_hole hole;
};

struct stack_builder *stack_builder_new(struct recording *recording)
{
	struct stack_builder *builder = mem_zalloc(1, sizeof *builder);
	builder->recording = recording;
	return builder;
}

void stack_builder_free(struct stack_builder *builder)
{
	if (!builder)
		return;
	if (builder->unwinder)
		unwinder_free(builder->unwinder);
	module_unref(builder->kernel);
	free(builder->addresses.items);
	free(builder->previous.items);
	free(builder);
}

void stack_builder_start_anew(struct stack_builder *builder)
{
	builder->previous.count = 0;
}

void stack_builder_forget(struct stack_builder *builder, const struct module *module)
{
	if (builder->unwinder)
		unwinder_forget(builder->unwinder, module);
}

/* The entries that follow a marker. Those before any marker are of the sample's own mode. */
static struct chain part_of_chain(const struct event_sample *sample, uint64_t wanted)
{
	uint64_t context = sample->in_kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;
	struct chain part = {0};
	for (size_t i = 0; i < sample->chain_length; i++) {
		if (sample->chain[i] >= (uint64_t)PERF_CONTEXT_MAX) {
			if (part.count)
				break;
			context = sample->chain[i];
		} else if (context == wanted && !part.count++) {
			part.items = &sample->chain[i];
		}
	}
	return part;
}

static void add_address(struct stack_builder *builder, struct unwind_place place)
{
	if (place.module && module_kind(place.module) == MODULE_JIT)
		place.elf_vaddr = jit_place(place.module, place.elf_vaddr, builder->time_ns);
	ARRAY_PUSH(&builder->addresses, (struct recording_address){place.module, place.elf_vaddr});
}

static void add_kernel_chain(struct stack_builder *builder, struct chain chain)
{
	struct recording *recording = builder->recording;
	if (chain.count && !builder->kernel)
		builder->kernel = catalogue_kernel(recording->catalogue, &recording->kernel);
	for (size_t i = 0; i < chain.count; i++)
		add_address(builder,
			    (struct unwind_place){builder->kernel, chain.items[i] - (i > 0)});
}

/* A frame-pointer chain through code that keeps none runs into data, and is cut there. */
static enum unwind_end add_user_chain(struct stack_builder *builder, struct chain chain)
{
	for (size_t i = 0; i < chain.count; i++) {
		struct unwind_place place;
		bool mapped =
			address_space_locate(&builder->space, chain.items[i] - (i > 0), &place);
		if (!mapped && i > 0)
			return chain.items[i] ? UNWIND_BAD_CHAIN : UNWIND_ROOT;
		add_address(builder, place);
	}
	return UNWIND_ROOT;
}

static bool locate(void *context, uint64_t runtime_addr, struct unwind_place *place)
{
	struct stack_builder *builder = context;
	return address_space_locate(&builder->space, runtime_addr, place);
}

static bool read_pieces(void *context, uint64_t runtime_addr, uint64_t *word)
{
	const struct event_sample *sample = ((struct stack_builder *)context)->sample;
	struct span rest = sample->piece_bytes;
	for (size_t i = 0; i < sample->piece_count; i++) {
		struct event_piece piece = sample->pieces[i];
		struct span there =
			span_drop(span_take(rest, piece.size), runtime_addr - piece.runtime_addr);
		if (there.len >= sizeof *word) {
			memcpy(word, there.ptr, sizeof *word);
			return true;
		}
		rest = span_drop(rest, piece.size);
	}
	return false;
}

static struct unwinder *unwinder_of(struct stack_builder *builder)
{
	if (!builder->unwinder)
		builder->unwinder = unwinder_new(builder->recording->arch);
	return builder->unwinder;
}

/* On aarch64, perf adds the link register to a frame-pointer chain, which skips the caller of a
 * function that has no frame yet. The tables tell whether it has. */
static void add_linked_caller(struct stack_builder *builder, struct registers *registers,
			      struct chain chain, size_t leaf_index)
{
	const struct arch *arch = builder->recording->arch;
	if (arch->link == arch->pc || !registers_has(registers, arch->link) || !chain.count)
		return;
	registers_set(registers, arch->pc, chain.items[0]);
	registers_set(registers, arch->sp, sizeof(uint64_t));
	struct unwind_result result = unwinder_walk(
		unwinder_of(builder),
		&(struct unwind_sample){registers, SPAN(""), .locate = locate, .context = builder});
	if (result.count < 2 || result.inferred_in ||
	    (chain.count > 1 && chain.items[1] == result.frames[1].runtime_addr))
		return;
	add_address(builder, result.frames[1].place);
	struct recording_address *after_leaf = &builder->addresses.items[leaf_index + 1];
	size_t moved = builder->addresses.count - leaf_index - 2;
	struct recording_address caller = after_leaf[moved];
	memmove(after_leaf + 1, after_leaf, moved * sizeof *after_leaf);
	*after_leaf = caller;
}

/* The kernel takes the memory away some time before it reports an exec. */
static bool is_leaving_program(struct unwind_place place)
{
	static const char *const calls[] = {"execve",	     "__execve", "__GI_execve",
					    "__GI___execve", "execveat", "fexecve"};
	uint64_t start;
	struct span name = span_of(
		place.module ? module_symbol_at(place.module, place.elf_vaddr - 1, &start) : NULL);
	name = span_cut(&name, '@');
	for (size_t i = 0; i < COUNT_OF(calls); i++)
		if (span_is(name, calls[i]))
			return true;
	return false;
}

/* In the middle of an exec the registers are still the old program's, whose memory is gone. Such a
 * thread has no user stack, and its kernel stack is all there is. */
static bool has_user_stack(struct stack_builder *builder, struct process *process,
			   const struct event_sample *sample, uint64_t pc)
{
	struct unwind_place place;
	if (process->in_exec && sample->in_kernel &&
	    (!sample->stack.len || !address_space_locate(&builder->space, pc, &place)))
		return false;
	if (sample->in_kernel && !sample->stack.len &&
	    address_space_locate(&builder->space, pc, &place) && is_leaving_program(place))
		return false;
	process->in_exec = false;
	return true;
}

static void add_frames(struct stack_builder *builder, struct unwind_result result)
{
	const struct module *last = NULL;
	bool is_ours = false;
	for (size_t i = 0; i < result.count; i++) {
		const struct module *module = result.frames[i].place.module;
		if (module != last)
			is_ours = module && span_ends(span_of(module_path(module)), OWN_LIBRARY);
		last = module;
		if (!is_ours)
			add_address(builder, result.frames[i].place);
	}
}

static struct unwind_result walk(struct stack_builder *builder, const struct unwind_sample *sample)
{
	if (!builder->sample->is_precise || builder->sample->in_kernel ||
	    builder->recording->arch != &arch_x86_64)
		return unwinder_walk(unwinder_of(builder), sample);
	bool lacks_leaf;
	struct unwind_result result = precise_walk(unwinder_of(builder), sample, &lacks_leaf);
	struct unwind_place place;
	if (!result.count || !locate(builder, sample->registers->value[arch_x86_64.pc], &place))
		return result;
	add_address(builder, place);
	place = result.frames[0].place;
	place.elf_vaddr--;
	if (lacks_leaf)
		add_address(builder, place);
	result.frames++;
	result.count--;
	return result;
}

static void add_unwound(struct stack_builder *builder, struct process *process,
			const struct event_sample *sample, struct chain chain,
			struct recording_stack *stack)
{
	const struct arch *arch = builder->recording->arch;
	struct registers registers = {0};
	registers_from_perf(&registers, arch, sample->register_mask, sample->registers);
	if (!registers_has(&registers, arch->pc) || !registers_has(&registers, arch->sp)) {
		size_t leaf_index = builder->addresses.count;
		stack->end = add_user_chain(builder, chain);
		add_linked_caller(builder, &registers, chain, leaf_index);
		return;
	}
	if (!has_user_stack(builder, process, sample, registers.value[arch->pc]))
		return;
	builder->sample = sample;
	struct unwind_result result =
		walk(builder,
		     &(struct unwind_sample){&registers, sample->stack,
					     sample->piece_count ? read_pieces : NULL, chain.items,
					     chain.count, locate, builder, builder->time_ns});
	add_frames(builder, result);
	bool at_hole = result.end == UNWIND_COPY_SHORT && !sample->stack_is_cut;
	stack->end = at_hole ? UNWIND_COPY_HOLE : result.end;
	uint64_t sp = registers.value[arch->sp];
	if (at_hole && result.missing_addr - sp < MAX_COPY_BYTES)
		builder->hole = (struct stack_hole){sp + sample->stack.len,
						    result.missing_addr + sizeof(uint64_t)};
	stack->inferred_in = result.inferred_in;
}

uint32_t stack_builder_file(struct stack_builder *builder, struct stack_addresses addresses)
{
	size_t count = addresses.count, depth = 0;
	struct known_frame *known = ARRAY_RESERVE(&builder->previous, count);
	for (; depth < count && depth < builder->previous.count; depth++) {
		const struct recording_address *next = &addresses.items[count - 1 - depth];
		if (memcmp(next, &known[depth].address, sizeof *next) != 0)
			break;
	}
	uint32_t frame = depth ? known[depth - 1].frame : RECORDING_NONE;
	for (; depth < count; depth++) {
		struct recording_address address = addresses.items[count - 1 - depth];
		frame = recording_frame(builder->recording, frame,
					recording_address(builder->recording, address));
		known[depth] = (struct known_frame){address, frame};
	}
	builder->previous.count = count;
	return frame;
}

struct recording_stack stack_builder_unwind(struct stack_builder *builder, struct process *process,
					    const struct event *event,
					    struct stack_addresses *found)
{
	const struct event_sample *sample = &event->sample;
	builder->time_ns = event->time_ns;
	struct recording_stack stack = {.end = UNWIND_ROOT};
	struct chain kernel = part_of_chain(sample, PERF_CONTEXT_KERNEL);
	struct chain user = part_of_chain(sample, PERF_CONTEXT_USER);
	struct chain *own = sample->in_kernel ? &kernel : &user;
	if (!own->count && sample->ip)
		*own = (struct chain){&sample->ip, 1};

	builder->space = layout_view(process->layout);
	builder->addresses.count = 0;
	builder->hole = (struct stack_hole){0};
	add_kernel_chain(builder, kernel);
	if (sample->is_32_bit)
		recording_note(builder->recording,
			       "32-bit code is unwound by frame pointers alone. If callers are "
			       "missing, build it with -fno-omit-frame-pointer.");
	if (sample->register_mask && builder->recording->arch && !sample->is_32_bit)
		add_unwound(builder, process, sample, user, &stack);
	else
		stack.end = add_user_chain(builder, user);
	if (sample->truncated && stack.end == UNWIND_ROOT)
		stack.end = sample->truncated;
	*found = (struct stack_addresses){builder->addresses.items, builder->addresses.count};
	return stack;
}

struct recording_stack stack_builder_walk(struct stack_builder *builder, struct process *process,
					  const struct event *event)
{
	struct stack_addresses found;
	struct recording_stack stack = stack_builder_unwind(builder, process, event, &found);
	stack.leaf = stack_builder_file(builder, found);
	return stack;
}

struct stack_hole stack_builder_hole(const struct stack_builder *builder)
{
	return builder->hole;
}
