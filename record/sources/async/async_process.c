#include "record/sources/async/async_process.h"

#include "record/process/procfs.h"

#include <errno.h>
#include <stdio.h>
#include <time.h>

/* A thread's outermost frames and its thread-local variables are at the top of its stack. */
#define STACK_TOP_BYTES (32u << 10)
#define FIRST_STACK_BYTES (1u << 20)
/* Of what a stack points at: a LocalSet's scheduler is one step further. */
#define NEARBY_WORDS 8
#define MAX_FAILED_LOOKS 20
#define TASKS_AT_A_STRETCH 128
#define PAUSE_NS 1000000

struct known_runtime {
	struct tokio_runtime runtime;
	unsigned failed_looks;
};

struct async_process *async_process_new(struct async_survey *survey, pid_t pid)
{
	struct async_process *process = mem_zalloc(1, sizeof *process);
	*process = (struct async_process){pid, .survey = survey, .memory.fd = -1};
	return process;
}

void async_process_free(struct async_process *process)
{
	address_space_release(&process->space);
	target_memory_close(&process->memory);
	intmap_release(&process->count_of_chain);
	free(process->counts.items);
	free(process->walk.leaves.items);
	free(process->runtimes.items);
	free(process->threads.items);
	free(process);
}

/* Its program. */

static void adopt(struct async_process *process, struct async_program *program, uint64_t bias)
{
	struct async_survey *survey = process->survey;
	process->program = NULL;
	process->runtimes.count = process->threads.count = 0;
	target_memory_close(&process->memory);
	if (!program)
		return;
	if (!target_memory_open(&process->memory, process->pid)) {
		if (errno == EACCES || errno == EPERM)
			survey->denied = process->pid;
		return;
	}
	survey->found = process->program = program;
	process->walk = (struct future_walk){
		&process->memory,    &survey->chains, program->index, program->types, bias,
		process->walk.leaves};
}

static void read_code(struct async_process *process, struct span maps)
{
	struct async_survey *survey = process->survey;
	struct address_space space = {0};
	struct async_program *chosen = NULL;
	struct mapping code = {0};
	for (struct procfs_mapping line; procfs_next_mapping(&maps, &line);) {
		const struct event_mmap *map = &line.map;
		if (!line.executable || !span_starts(map->path, "/"))
			continue;
		char *path = mem_strndup(map->path.ptr, map->path.len);
		struct module *module = catalogue_open(
			survey->catalogue,
			&(struct module_request){path, .inode = map->inode, .pid = process->pid,
						 .start = map->start, .end = map->end});
		free(path);
		struct mapping mapping = {map->start, map->end, module,
					  map->start - module_elf_vaddr(module, map->file_offset)};
		address_space_map(&space, mapping);
		struct async_program *program = async_programs_find(survey->programs, module);
		module_unref(module);
		if (program && !program->tokio) {
			survey->without_types = program;
		} else if (program && !chosen) {
			chosen = program;
			code = mapping;
		}
	}
	address_space_release(&process->space);
	process->space = space;

	/* After an exec the old descriptor reads nothing, even if all else is as it was. */
	uint64_t byte;
	target_memory_forget(&process->memory);
	if (chosen != process->program ||
	    (chosen && (code.bias != process->walk.bias ||
			!target_memory_number(&process->memory, code.start, 1, &byte))))
		adopt(process, chosen, code.bias);
}

/* Its runtimes. Whoever uses one holds a pointer to it, on a stack. */

static void try_as_runtime(struct async_process *process, struct intmap *tried, uint64_t address)
{
	if (address % sizeof address || !target_memory_anonymous(&process->memory, address) ||
	    intmap_get(tried, address) != INTMAP_NONE)
		return;
	intmap_put(tried, address, 0);
	struct tokio_runtime runtime = {.address = address, .bias = process->walk.bias};
	if (tokio_recognise(process->program->tokio, &process->memory, &runtime))
		ARRAY_PUSH(&process->runtimes, (struct known_runtime){runtime});
}

static void add_words(struct async_process *process, struct buffer *words, uint64_t address,
		      size_t size)
{
	target_memory_forget(&process->memory);
	buffer_add(words, target_memory_fetch(&process->memory, address, size));
}

static void find_runtimes(struct async_process *process, struct span maps)
{
	struct target_memory *memory = &process->memory;
	struct buffer words = {0};
	memory->anonymous.count = memory->mapped.count = 0;
	for (struct procfs_mapping line; procfs_next_mapping(&maps, &line);) {
		struct memory_range range = {line.map.start, line.map.end};
		ARRAY_PUSH(&memory->mapped, range);
		if (!line.writable || line.map.inode)
			continue;
		ARRAY_PUSH(&memory->anonymous, range);
		uint64_t size =
			span_is(line.map.path, "[stack]") ? FIRST_STACK_BYTES : STACK_TOP_BYTES;
		size = size < range.end - range.start ? size : range.end - range.start;
		if (!span_is(line.map.path, "[heap]"))
			add_words(process, &words, range.end - size, size);
	}

	struct intmap tried = {0};
	for (size_t i = 0; i < process->runtimes.count; i++)
		intmap_put(&tried, process->runtimes.items[i].runtime.address, 0);
	for (size_t at = 0, on_stacks = words.len; at + sizeof(uint64_t) <= words.len;
	     at += sizeof(uint64_t)) {
		uint64_t address = hash_load(words.data + at);
		size_t tried_before = tried.count;
		try_as_runtime(process, &tried, address);
		if (at < on_stacks && tried.count > tried_before)
			add_words(process, &words, address, NEARBY_WORDS * sizeof address);
	}
	intmap_release(&tried);
	buffer_release(&words);
}

static enum block_on_state examine(struct async_process *process, struct block_on *thread)
{
	return block_on_examine(process->survey->finder, thread, process->pid, &process->space,
				&process->walk);
}

/* Keeps those that have been seen in block_on(), and the first, which is usually there. */
static void find_threads(struct async_process *process)
{
	struct pid_list tids = {0}, known = {0};
	procfs_threads(process->pid, &tids);
	size_t kept = 0;
	for (size_t i = 0; i < process->threads.count; i++) {
		ARRAY_PUSH(&known, process->threads.items[i].tid);
		if (pid_list_has(&tids, process->threads.items[i].tid))
			process->threads.items[kept++] = process->threads.items[i];
	}
	process->threads.count = kept;
	for (size_t i = 0; i < tids.count; i++) {
		struct block_on thread = {tids.items[i]};
		if (!pid_list_has(&known, thread.tid) &&
		    (thread.tid == process->pid || examine(process, &thread) != BLOCK_ON_NONE))
			ARRAY_PUSH(&process->threads, thread);
	}
	free(tids.items);
	free(known.items);
}

bool async_process_refresh(struct async_process *process)
{
	const struct async_program *before = process->program;
	struct buffer text = {0};
	if (!procfs_read_maps(&text, process->pid) && procfs_is_closed(process->pid))
		process->survey->denied = process->pid;
	read_code(process, buffer_span(&text));
	if (process->program) {
		find_runtimes(process, buffer_span(&text));
		find_threads(process);
		procfs_read(&text, "/proc/%d/comm", process->pid);
		struct span name = span_trim_end(buffer_span(&text));
		snprintf(process->name, sizeof process->name, "%.*s", SPAN_ARG(name));
	}
	buffer_release(&text);
	return process->program && process->program != before;
}

/* Its tasks. */

static void count_future(struct async_process *process, struct rust_part future, bool is_ready,
			 pid_t busy_tid)
{
	process->survey->task_count++;
	if (!future_walk_run(&process->walk, future)) {
		/* A running thread may be polling this future, or be done with it. */
		process->survey->torn_count += !busy_tid;
		return;
	}
	for (size_t i = 0; i < process->walk.leaves.count; i++) {
		struct future_leaf leaf = process->walk.leaves.items[i];
		uint64_t key = (uint64_t)leaf.chain << 1 | is_ready;
		uint32_t at = intmap_get(&process->count_of_chain, key);
		if (busy_tid || at >= process->counts.count || process->counts.items[at].busy_tid ||
		    process->counts.items[at].chain != leaf.chain ||
		    process->counts.items[at].is_ready != is_ready) {
			at = (uint32_t)process->counts.count;
			intmap_put(&process->count_of_chain, key, at);
			ARRAY_PUSH(&process->counts,
				   (struct task_count){leaf.chain, is_ready, .busy_tid = busy_tid});
		}
		process->counts.items[at].tasks += leaf.share;
	}
}

static void count_task(void *context, enum task_state state, struct rust_part future)
{
	struct async_process *process = context;
	if (state != TASK_RUNNING)
		count_future(process, future, state == TASK_READY, 0);
	/* A long look must not keep one of the program's threads from its processor. */
	if (++process->visit_count % TASKS_AT_A_STRETCH == 0)
		nanosleep(&(struct timespec){0, PAUSE_NS}, NULL);
}

static void look_at_runtimes(struct async_process *process)
{
	size_t kept = 0;
	for (size_t i = 0; i < process->runtimes.count; i++) {
		struct known_runtime known = process->runtimes.items[i];
		bool is_whole =
			tokio_visit_tasks(process->program->tokio, &process->memory, &known.runtime,
					  (struct tokio_visitor){count_task, process});
		/* Failures that never end are of a runtime that has gone, and miss nothing. */
		if (is_whole) {
			process->survey->list_count += 1 + known.failed_looks;
			process->survey->broken_list_count += known.failed_looks;
		}
		known.failed_looks = is_whole ? 0 : known.failed_looks + 1;
		if (known.failed_looks < MAX_FAILED_LOOKS)
			process->runtimes.items[kept++] = known;
	}
	process->runtimes.count = kept;
}

void async_process_look(struct async_process *process)
{
	process->counts.count = process->visit_count = 0;
	look_at_runtimes(process);
	for (size_t i = 0; i < process->threads.count; i++) {
		struct block_on *thread = &process->threads.items[i];
		enum block_on_state state = examine(process, thread);
		process->survey->block_on_count += state != BLOCK_ON_NONE;
		process->survey->hidden_block_on_count += state == BLOCK_ON_HIDDEN;
		target_memory_forget(&process->memory);
		if (state == BLOCK_ON_WAITING || state == BLOCK_ON_BUSY)
			count_future(process, thread->future, false,
				     state == BLOCK_ON_BUSY ? thread->tid : 0);
	}
}
