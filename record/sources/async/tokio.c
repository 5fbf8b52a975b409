#include "record/sources/async/tokio.h"

#include "core/base/intmap.h"
#include "core/base/names.h"

#include <dwarf.h>

/* Constants leave no trace in debug info. These have been the same since tokio 1.0. */
#define STATE_RUNNING 1u
#define STATE_COMPLETE 2u
#define STATE_NOTIFIED 4u

#define MAX_SHARDS (1u << 16)
#define MAX_TASKS (1u << 24)
#define MAX_FETCH_BYTES 16384u
#define FIRST_FETCH_BYTES 512u
/* How many tasks back a walk can go on from, when the one in hand has ended; and how often. */
#define TRAIL 16
#define MAX_SETBACKS 256

/* Offsets are from the start of the scheduler's Arc. */
struct tokio_scheduler {
	const char *name;
	/* Newer versions keep several lists in a boxed slice: then `tail` is within each. */
	uint64_t tail, shards, shard_count, shard_size;
};

/* A task's allocation, tokio::runtime::task::core::Cell<T, S>. */
struct cell {
	uint64_t size, scheduler, previous, next;
	struct rust_part future;
};

struct tokio {
	struct rust_index *index;
	struct rust_types *types;
	struct names *cell_names; /* "<T, S>" */
	ARRAY(struct rust_type *) cell_types;
	ARRAY(struct tokio_scheduler) schedulers;
	/* The same in every task. */
	uint64_t state, vtable, poll;

	struct intmap cell_by_vtable;
	ARRAY(struct cell) cells;
	size_t last_size;
};

/* Its panics name their source files, even in a stripped program. */
bool tokio_is_in(struct span file)
{
	static const char folder[] = "src/runtime/task/";
	for (size_t at; (at = span_find(file, folder)) != SPAN_NONE;) {
		file = span_drop(file, at + strlen(folder));
		if (span_starts(file, "state.rs") || span_starts(file, "core.rs"))
			return true;
	}
	return false;
}

enum tokio_role tokio_role_of(struct span function)
{
	bool is_closure = span_ends(function, "}");
	span_eat(&function, "<");
	if (!span_eat(&function, "tokio::"))
		return TOKIO_OTHER;
	if (span_ends(function, "::poll") && (span_starts(function, "runtime::task::harness::") ||
					      span_starts(function, "runtime::task::core::")))
		return TOKIO_POLLS_TASK;
	if (span_ends(function, "::block_in_place") || span_contains(function, "::BlockingTask"))
		return TOKIO_MAY_BLOCK;
	if (span_ends(function, "::worker::run") || span_ends(function, "::LocalSet::tick") ||
	    span_ends(function, "::LocalSet>::tick"))
		return TOKIO_SCHEDULES;
	if (span_ends(function, "::park") || span_ends(function, "::park_timeout"))
		return TOKIO_PARKS;
	return !is_closure && span_ends(function, "::block_on") ? TOKIO_BLOCKS_ON : TOKIO_OTHER;
}

bool tokio_is_wrapper(struct span label)
{
	return span_starts(label, "tokio::") &&
	       (span_ends(label, "::run_until") || span_ends(label, "::Coop"));
}

bool tokio_is_deadline(const struct rust_type *future, const struct rust_field *field)
{
	return strcmp(field->name, "delay") == 0 &&
	       span_starts(span_of(future->label), "tokio::") &&
	       span_ends(span_of(future->label), "::Timeout");
}

/* Layouts. */

static struct rust_part behind(struct rust_part holder, const char *field)
{
	struct rust_type *pointer = rust_part_named(holder, field).type;
	return (struct rust_part){pointer ? rust_type_complete(pointer)->target : NULL};
}

static bool find_lists(struct rust_part shared, struct tokio_scheduler *scheduler)
{
	struct rust_part owned = rust_part_of_type(shared, "OwnedTasks<");
	if (!owned.type)
		owned = rust_part_of_type(shared, "LocalOwnedTasks<");
	struct rust_part list = rust_part_of_type(owned, "LinkedList<");
	struct rust_part slice = rust_part_of_type(owned, "alloc::boxed::Box<[");
	if (!list.type && slice.type) {
		struct rust_part shard = {rust_type_slice_item(slice.type)};
		list = rust_part_of_type(shard, "LinkedList<");
		scheduler->shards = rust_part_named(slice, "data_ptr").offset;
		scheduler->shard_count = rust_part_named(slice, "length").offset;
		scheduler->shard_size = shard.type ? shard.type->size : 0;
	}
	struct rust_part tail = rust_part_named(list, "tail");
	scheduler->tail = tail.offset;
	return tail.type;
}

static void add_scheduler(struct tokio *tokio, struct rust_part cell)
{
	struct rust_part arc = rust_part_named(rust_part_named(cell, "core"), "scheduler");
	if (!arc.type)
		return;
	for (size_t i = 0; i < tokio->schedulers.count; i++)
		if (strcmp(tokio->schedulers.items[i].name, arc.type->name) == 0)
			return;
	struct tokio_scheduler scheduler = {arc.type->name};
	if (find_lists(behind(arc, "pointer"), &scheduler))
		ARRAY_PUSH(&tokio->schedulers, scheduler);
}

static void add_cell_type(void *context, Dwarf_Die *entry)
{
	struct tokio *tokio = context;
	struct span name = span_of(dwarf_diename(entry));
	if (dwarf_tag(entry) != DW_TAG_structure_type || !span_starts(name, "Cell<") ||
	    names_intern(tokio->cell_names, span_drop(name, strlen("Cell"))) <
		    tokio->cell_types.count)
		return;
	struct rust_part cell = {rust_type_of(tokio->types, entry)};
	ARRAY_PUSH(&tokio->cell_types, cell.type);
	add_scheduler(tokio, cell);
	struct rust_part header = rust_part_named(cell, "header");
	tokio->state = rust_part_named(header, "state").offset;
	tokio->vtable = rust_part_named(header, "vtable").offset;
	tokio->poll = rust_part_named(behind(header, "vtable"), "poll").offset;
}

struct tokio *tokio_new(struct rust_index *index, struct rust_types *types)
{
	struct tokio *tokio = mem_zalloc(1, sizeof *tokio);
	*tokio = (struct tokio){index, types, names_new(), .last_size = FIRST_FETCH_BYTES};
	rust_index_visit(index, "tokio::runtime::task::core", add_cell_type, tokio);
	if (tokio->cell_types.count)
		return tokio;
	tokio_free(tokio);
	return NULL;
}

void tokio_free(struct tokio *tokio)
{
	if (!tokio)
		return;
	names_free(tokio->cell_names);
	free(tokio->cell_types.items);
	free(tokio->schedulers.items);
	free(tokio->cells.items);
	intmap_release(&tokio->cell_by_vtable);
	free(tokio);
}

static bool read_cell_layout(struct rust_type *type, struct cell *cell)
{
	struct rust_part whole = {type}, core = rust_part_named(whole, "core");
	struct rust_part links = rust_part_of_type(whole, "Pointers<");
	struct rust_part stage = rust_part_of_type(core, "Stage<");
	*cell = (struct cell){type->size, rust_part_named(core, "scheduler").offset,
			      rust_part_named(links, "prev").offset,
			      rust_part_named(links, "next").offset};
	for (size_t i = 0; stage.type && i < rust_type_complete(stage.type)->field_count; i++) {
		const struct rust_field *variant = &stage.type->fields[i];
		struct rust_part content = {variant->type, stage.offset + variant->offset};
		if (strcmp(variant->name, "Running") == 0)
			cell->future = rust_part_named(content, "__0");
	}
	return links.type && cell->future.type;
}

/* A task's vtable points at raw::poll<T, S>, whose name tells the type of its cell. */
static bool cell_of(struct tokio *tokio, struct target_memory *memory, uint64_t vtable,
		    uint64_t bias, struct cell *cell)
{
	uint32_t known = intmap_get(&tokio->cell_by_vtable, vtable - bias);
	if (known != INTMAP_NONE) {
		*cell = tokio->cells.items[known];
		return true;
	}
	Dwarf_Die function;
	if (target_memory_anonymous(memory, vtable) || !target_memory_is_mapped(memory, vtable) ||
	    !rust_index_function_at(tokio->index,
				    target_memory_word(memory, vtable + tokio->poll) - bias,
				    &function))
		return false;
	struct span name = span_of(dwarf_diename(&function));
	name_id id = span_eat(&name, "poll") ? names_find(tokio->cell_names, name) : NAME_NONE;
	if (id == NAME_NONE || !read_cell_layout(tokio->cell_types.items[id], cell))
		return false;
	intmap_put(&tokio->cell_by_vtable, vtable - bias, (uint32_t)tokio->cells.count);
	ARRAY_PUSH(&tokio->cells, *cell);
	return true;
}

/* Tasks. */

struct task_copy {
	struct cell cell;
	uint64_t state, previous, next;
};

/* Leaves a copy of it in `memory`. False unless it is a task of this runtime. */
static bool read_task(struct tokio *tokio, struct target_memory *memory,
		      const struct tokio_runtime *runtime, uint64_t address, struct task_copy *task)
{
	target_memory_forget(memory);
	target_memory_fetch(memory, address, tokio->last_size);
	uint64_t vtable = target_memory_word(memory, address + tokio->vtable);
	if (!cell_of(tokio, memory, vtable, runtime->bias, &task->cell))
		return false;
	tokio->last_size = task->cell.size < MAX_FETCH_BYTES ? task->cell.size : MAX_FETCH_BYTES;
	target_memory_fetch(memory, address, tokio->last_size);
	task->state = target_memory_word(memory, address + tokio->state);
	task->previous = target_memory_word(memory, address + task->cell.previous);
	task->next = target_memory_word(memory, address + task->cell.next);
	return target_memory_word(memory, address + task->cell.scheduler) == runtime->address &&
	       target_memory_word(memory, address + tokio->vtable) == vtable;
}

struct lists {
	uint64_t first_tail, count, stride;
};

static struct lists lists_of(struct target_memory *memory, const struct tokio_runtime *runtime)
{
	const struct tokio_scheduler *layout = runtime->layout;
	if (!layout->shard_size)
		return (struct lists){runtime->address + layout->tail, 1, 0};
	uint64_t shards = target_memory_word(memory, runtime->address + layout->shards);
	uint64_t count = target_memory_word(memory, runtime->address + layout->shard_count);
	bool is_sound = count <= MAX_SHARDS && !(count & (count - 1)) &&
			target_memory_anonymous(memory, shards);
	return (struct lists){shards + layout->tail, is_sound ? count : 0, layout->shard_size};
}

/* The first list from `from` on that has a task, or `lists.count`. */
static uint64_t next_list(struct target_memory *memory, struct lists lists, uint64_t from)
{
	target_memory_forget(memory);
	if (from < lists.count)
		target_memory_fetch(memory, lists.first_tail + from * lists.stride,
				    (lists.count - from - 1) * lists.stride + sizeof(uint64_t));
	while (from < lists.count &&
	       !target_memory_word(memory, lists.first_tail + from * lists.stride))
		from++;
	return from;
}

bool tokio_recognise(struct tokio *tokio, struct target_memory *memory,
		     struct tokio_runtime *runtime)
{
	for (size_t i = 0; i < tokio->schedulers.count; i++) {
		runtime->layout = &tokio->schedulers.items[i];
		struct lists lists = lists_of(memory, runtime);
		uint64_t list = next_list(memory, lists, 0);
		uint64_t tail = target_memory_word(memory, lists.first_tail + list * lists.stride);
		struct task_copy task;
		if (list < lists.count && target_memory_anonymous(memory, tail) &&
		    read_task(tokio, memory, runtime, tail, &task) && !task.next)
			return true;
	}
	return false;
}

static void visit_task(const struct task_copy *task, uint64_t address, struct tokio_visitor visitor)
{
	if (task->state & STATE_COMPLETE)
		return;
	enum task_state state = task->state & STATE_RUNNING    ? TASK_RUNNING
				: task->state & STATE_NOTIFIED ? TASK_READY
							       : TASK_SUSPENDED;
	struct rust_part future = {task->cell.future.type, address + task->cell.future.offset};
	visitor.visit(visitor.context, state, future);
}

/* From the oldest task to the youngest, since the young ones are those that come and go. Each must
 * link back to the one before it. If not, either has left the list, and an earlier one is asked
 * again. */
static bool visit_list(struct tokio *tokio, struct target_memory *memory,
		       const struct tokio_runtime *runtime, uint64_t tail_address,
		       struct tokio_visitor visitor)
{
	uint64_t trail[TRAIL] = {0}, at = target_memory_word(memory, tail_address);
	size_t depth = 0, deepest = 0;
	struct task_copy task;
	for (unsigned steps = 0, setbacks = 0; at; steps++) {
		uint64_t before = depth ? trail[(depth - 1) % TRAIL] : 0;
		if (read_task(tokio, memory, runtime, at, &task) && task.next == before) {
			visit_task(&task, at, visitor);
			trail[depth++ % TRAIL] = at;
			deepest = depth > deepest ? depth : deepest;
			at = task.previous;
			continue;
		}
		if (++setbacks > MAX_SETBACKS || steps > MAX_TASKS)
			return false;
		for (; depth; depth--) {
			if (deepest - depth >= TRAIL)
				return false;
			if (read_task(tokio, memory, runtime, trail[(depth - 1) % TRAIL], &task) &&
			    (task.previous || task.next))
				break;
		}
		target_memory_forget(memory);
		at = depth ? task.previous : target_memory_word(memory, tail_address);
	}
	return true;
}

bool tokio_visit_tasks(struct tokio *tokio, struct target_memory *memory,
		       const struct tokio_runtime *runtime, struct tokio_visitor visitor)
{
	target_memory_forget(memory);
	struct lists lists = lists_of(memory, runtime);
	bool is_whole = lists.count;
	for (uint64_t list = 0; (list = next_list(memory, lists, list)) < lists.count; list++)
		is_whole &= visit_list(tokio, memory, runtime,
				       lists.first_tail + list * lists.stride, visitor);
	return is_whole;
}
