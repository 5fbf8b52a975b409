#include "record/sources/async/task_stacks.h"

#include "symbols/generated/listed.h"

#define MODULE_PATH "[tasks]"
/* Where a saved recording says that our frames lie. The kernel puts nothing there by itself. */
#define MAPPED_AT (UINT64_C(1) << 44)

/* A sample of a thread that was not blocked. */
struct busy_moment {
	uint32_t tid;
	uint64_t time_ns;
	bool future_waits; /* the thread was in block_on(), but not polling that future */
};

struct task_stacks {
	struct async_programs *programs;
	struct module *listed;
	struct layout *layout; /* that holds `listed` alone */
	ARRAY(uint32_t) path;  /* innermost first */
	ARRAY(struct async_function) futures;
	ARRAY(struct busy_moment) moments; /* of the period, by thread and time */
	bool saw_task_in_block_on;
};

static struct mapping own_mapping(const struct task_stacks *stacks)
{
	return (struct mapping){MAPPED_AT, MAPPED_AT + LISTED_SIZE, stacks->listed, MAPPED_AT,
				MAPPED_AT};
}

struct task_stacks *task_stacks_new(struct catalogue *catalogue, struct async_programs *programs)
{
	struct task_stacks *stacks = mem_zalloc(1, sizeof *stacks);
	*stacks = (struct task_stacks){programs, catalogue_listed(catalogue, MODULE_PATH),
				       layout_new()};
	layout_map(&stacks->layout, own_mapping(stacks));
	return stacks;
}

void task_stacks_free(struct task_stacks *stacks)
{
	if (!stacks)
		return;
	layout_unref(stacks->layout);
	module_unref(stacks->listed);
	free(stacks->path.items);
	free(stacks->futures.items);
	free(stacks->moments.items);
	free(stacks);
}

static uint32_t add_frame(struct task_stacks *stacks, struct recording *into, uint32_t caller,
			  const char *name, const char *file, uint32_t line)
{
	struct recording_address address = {stacks->listed,
					    listed_add(stacks->listed, name, file, line)};
	return recording_frame(into, caller, recording_address(into, address));
}

/* Tasks move between threads, so they all lie under their process. */
static uint32_t process_root(struct recording *into, uint32_t pid, const char *name)
{
	return recording_labels(into, (struct recording_thread){pid, pid, name, name}, false);
}

static int compare_moments(const void *left, const void *right)
{
	const struct busy_moment *a = left, *b = right;
	if (a->tid != b->tid)
		return a->tid < b->tid ? -1 : 1;
	return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

/* A look cannot tell what a running thread does. Its nearest sample can. */
static bool future_waited(const struct task_stacks *stacks, uint32_t tid, uint64_t time_ns)
{
	const struct busy_moment *moments = stacks->moments.items, look = {tid, time_ns};
	size_t next =
		SORTED_COUNT(i, stacks->moments.count, compare_moments(&moments[i], &look) < 0);
	bool has_next = next < stacks->moments.count && moments[next].tid == tid;
	if (next && moments[next - 1].tid == tid &&
	    (!has_next || time_ns - moments[next - 1].time_ns < moments[next].time_ns - time_ns))
		return moments[next - 1].future_waits;
	return !has_next || moments[next].future_waits;
}

void task_stacks_add_suspended(struct task_stacks *stacks, struct recording *into,
			       const struct task_time *time, const struct await_link *links)
{
	if (!time->weight ||
	    (time->busy_tid && !future_waited(stacks, (uint32_t)time->busy_tid, time->start_ns)))
		return;
	stacks->path.count = 0;
	for (uint32_t chain = time->chain; chain != CHAIN_EMPTY; chain = links[chain].before)
		ARRAY_PUSH(&stacks->path, chain);
	uint32_t frame = RECORDING_NONE;
	while (stacks->path.count) {
		struct await_step step = links[stacks->path.items[--stacks->path.count]].step;
		frame = add_frame(stacks, into, frame, step.label, step.file, (uint32_t)step.line);
	}
	struct recording_stack stack = {
		.thread = process_root(into, (uint32_t)time->pid, time->process_name),
		.leaf = add_frame(stacks, into, frame,
				  time->is_ready ? FRAME_WOKEN : FRAME_AWAITING, NULL, 0),
		.layout = into->keep_layouts ? stacks->layout : NULL,
	};
	recording_add_sample(into, (struct recording_sample){time->start_ns, time->weight,
							     recording_stack(into, stack)});
}

/* Where a thread's stack leaves the futures of its task for the code that they call. */
struct polling {
	bool is_in_task, may_block;
	bool is_in_block_on, is_task_of_block_on;
	size_t address;	 /* in `path`, the one that holds the innermost future */
	size_t function; /* the first at that address that is called by it */
};

static struct async_functions functions_of(struct task_stacks *stacks, const struct recording *from,
					   size_t at)
{
	struct recording_address address = from->addresses.items[stacks->path.items[at]];
	return async_programs_functions(stacks->programs, address.module, address.elf_vaddr);
}

/* Fills `path` and `futures`. What lies between two futures is left out, as no suspended task would
 * show it.
 */
static struct polling find_futures(struct task_stacks *stacks, const struct recording *from,
				   const struct recording_stack *stack)
{
	stacks->path.count = 0;
	for (uint32_t at = stack->leaf; at != RECORDING_NONE; at = from->frames.items[at].caller)
		ARRAY_PUSH(&stacks->path, from->frames.items[at].address);
	bool is_cut = stack->end != UNWIND_ROOT;
	struct polling polling = {is_cut, is_cut, is_cut};
	stacks->futures.count = 0;
	for (size_t at = stacks->path.count; at--;) {
		struct async_functions functions = functions_of(stacks, from, at);
		for (size_t i = 0; i < functions.count; i++) {
			struct async_function function = functions.items[i];
			if (function.role == TOKIO_MAY_BLOCK) {
				polling.may_block = true;
			} else if (function.role != TOKIO_OTHER && function.role != TOKIO_PARKS) {
				stacks->futures.count = 0;
				polling.is_in_task = function.role != TOKIO_SCHEDULES;
				polling.may_block = polling.is_task_of_block_on =
					function.role == TOKIO_BLOCKS_ON;
				polling.is_in_block_on |= polling.is_task_of_block_on;
			}
			if (!function.future || !polling.is_in_task)
				continue;
			if (future_is_shown(span_of(function.future)))
				ARRAY_PUSH(&stacks->futures, function);
			polling.address = at;
			polling.function = i + 1;
		}
	}
	return polling;
}

static uint32_t join_frames(struct task_stacks *stacks, struct recording *into,
			    const struct recording *from, struct polling polling, bool is_blocked)
{
	uint32_t frame = RECORDING_NONE;
	for (size_t i = 0; i < stacks->futures.count; i++) {
		const struct async_function *future = &stacks->futures.items[i];
		frame = add_frame(stacks, into, frame, future->future, future->file, future->line);
	}
	if (is_blocked && !polling.may_block)
		frame = add_frame(stacks, into, frame, FRAME_BLOCKING, NULL, 0);
	struct async_functions inlined = functions_of(stacks, from, polling.address);
	for (size_t i = polling.function; i < inlined.count; i++)
		if (inlined.items[i].name)
			frame = add_frame(stacks, into, frame, inlined.items[i].name,
					  inlined.items[i].file, inlined.items[i].line);
	for (size_t at = polling.address; at--;)
		frame = recording_frame(
			into, frame,
			recording_address(into, from->addresses.items[stacks->path.items[at]]));
	return frame;
}

/* The layouts of threads' stacks, each with our module added. */
struct widened_layout {
	struct layout *original, *widened;
};

struct widened_layouts {
	ARRAY(struct widened_layout) all;
};

static struct layout *widen(struct task_stacks *stacks, struct widened_layouts *layouts,
			    struct layout *original)
{
	if (!original)
		return NULL;
	for (size_t i = 0; i < layouts->all.count; i++)
		if (layouts->all.items[i].original == original)
			return layouts->all.items[i].widened;
	struct layout *widened = layout_ref(original);
	layout_map(&widened, own_mapping(stacks));
	ARRAY_PUSH(&layouts->all, (struct widened_layout){original, widened});
	return widened;
}

struct joined_stack {
	uint32_t stack;	   /* of `into`; RECORDING_NONE for one that is in no task */
	bool future_waits; /* as in struct busy_moment */
};

static struct joined_stack join_stack(struct task_stacks *stacks, struct recording *into,
				      const struct recording *from, struct recording_stack stack,
				      struct widened_layouts *layouts)
{
	struct recording_thread thread = from->threads.items[stack.thread];
	struct polling polling = find_futures(stacks, from, &stack);
	if (!stacks->futures.count)
		return (struct joined_stack){RECORDING_NONE, polling.is_in_block_on};
	stack.leaf = join_frames(stacks, into, from, polling, stack.blocked);
	stack.thread = process_root(into, thread.pid,
				    thread.process_name ? thread.process_name : thread.name);
	stack.layout = widen(stacks, layouts, stack.layout);
	bool future_waits = polling.is_in_block_on && !polling.is_task_of_block_on;
	stacks->saw_task_in_block_on |= future_waits && stack.end == UNWIND_ROOT;
	return (struct joined_stack){recording_stack(into, stack), future_waits};
}

void task_stacks_add_running(struct task_stacks *stacks, struct recording *into,
			     const struct recording *threads)
{
	struct widened_layouts layouts = {0};
	struct joined_stack *joined = mem_alloc(threads->stacks.count, sizeof *joined);
	for (size_t i = 0; i < threads->stacks.count; i++)
		joined[i] = threads->stacks.items[i].sample_count
				    ? join_stack(stacks, into, threads, threads->stacks.items[i],
						 &layouts)
				    : (struct joined_stack){RECORDING_NONE};
	stacks->moments.count = 0;
	for (size_t i = 0; i < threads->samples.count; i++) {
		struct recording_sample sample = threads->samples.items[i];
		const struct recording_stack *stack = &threads->stacks.items[sample.stack];
		if (!stack->blocked)
			ARRAY_PUSH(&stacks->moments,
				   (struct busy_moment){threads->threads.items[stack->thread].tid,
							sample.time_ns,
							joined[sample.stack].future_waits});
		sample.stack = joined[sample.stack].stack;
		if (sample.stack != RECORDING_NONE)
			recording_add_sample(into, sample);
	}
	mem_sort(stacks->moments.items, stacks->moments.count, sizeof *stacks->moments.items,
		 compare_moments);
	for (size_t i = 0; i < layouts.all.count; i++)
		layout_unref(layouts.all.items[i].widened);
	free(layouts.all.items);
	free(joined);
}

bool task_stacks_saw_task_in_block_on(const struct task_stacks *stacks)
{
	return stacks->saw_task_in_block_on;
}
