#include "record/sources/ptrace/watch.h"

#include "core/base/self.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#define SEARCH_INTERVAL_NS 100000000u
#define MAPS_INTERVAL_NS 20000000u
/* Maps that show no sign of change are read again for at most this share of the time. */
#define MAPS_COST_FACTOR 100
#define MAX_STACK_BYTES (1u << 20)
/* A runtime may keep its stacks in a heap, which is not worth copying to its end. */
#define MAX_STACK_MAPPING_BYTES (256u << 20)
#define HEAP_STACK_BYTES (64u << 10)
#define RESERVED_FDS 64

enum known_as {
	KNOWN_THREAD,
	KNOWN_PROCESS,
};

static uint64_t key_of(pid_t id, enum known_as kind)
{
	return (uint64_t)id << 1 | kind;
}

static bool knows(const struct watch *watch, pid_t id, enum known_as kind)
{
	return intmap_get(&watch->known, key_of(id, kind)) != INTMAP_NONE;
}

static int open_clock(const struct watched_thread *thread)
{
	char path[64];
	snprintf(path, sizeof path, "/proc/%d/task/%d/schedstat", thread->process->pid,
		 thread->tid);
	return open(path, O_RDONLY | O_CLOEXEC);
}

static void add_threads(struct watch *watch, struct watched_process *process)
{
	procfs_threads(process->pid, &watch->ids);
	for (size_t i = 0; i < watch->ids.count; i++) {
		pid_t tid = watch->ids.items[i];
		if (knows(watch, tid, KNOWN_THREAD))
			continue;
		struct watched_thread *thread = mem_alloc(1, sizeof *thread);
		*thread = (struct watched_thread){process, tid, watch->searched_ns, .clock_fd = -1};
		if (watch->fds_left && (thread->clock_fd = open_clock(thread)) >= 0)
			watch->fds_left--;
		ARRAY_PUSH(&watch->threads, thread);
		intmap_put(&watch->known, key_of(tid, KNOWN_THREAD), 0);
		process->thread_count++;
	}
}

static void add_process(struct watch *watch, pid_t pid)
{
	struct watched_process *process = mem_zalloc(1, sizeof *process);
	process->pid = pid;
	ARRAY_PUSH(&watch->processes, process);
	intmap_put(&watch->known, key_of(pid, KNOWN_PROCESS), 0);
}

/* Any other process is looked at once, and then remembered for as long as it is listed. */
static void add_children(struct watch *watch)
{
	if (!procfs_processes(&watch->ids))
		return;
	struct intmap strangers = {0};
	for (size_t i = 0; i < watch->ids.count; i++) {
		pid_t pid = watch->ids.items[i];
		if (knows(watch, pid, KNOWN_PROCESS))
			continue;
		if (watch->processes.count &&
		    intmap_get(&watch->strangers, (uint64_t)pid) == INTMAP_NONE &&
		    knows(watch, procfs_parent(pid, &watch->text), KNOWN_PROCESS))
			add_process(watch, pid);
		else
			intmap_put(&strangers, (uint64_t)pid, 0);
	}
	intmap_release(&watch->strangers);
	watch->strangers = strangers;
}

/* The load average ends with the id that was given out last. */
static bool ids_were_given_out(struct watch *watch)
{
	uint64_t before = watch->last_id;
	procfs_read_again(&watch->text, watch->load_fd);
	struct span text = buffer_span(&watch->text);
	return span_to_u64(span_cut_last_word(&text), &watch->last_id) && watch->last_id != before;
}

void watch_search(struct watch *watch, uint64_t now_ns)
{
	bool changed = ids_were_given_out(watch);
	if (changed || now_ns >= watch->search_due_ns) {
		if (watch->follows_children)
			add_children(watch);
		for (size_t i = 0; i < watch->processes.count; i++)
			add_threads(watch, watch->processes.items[i]);
		/* A task has its id some time before it is listed, so look once more. */
		watch->search_due_ns = changed ? now_ns : now_ns + SEARCH_INTERVAL_NS;
	}
	watch->searched_ns = now_ns;
}

void watch_start(struct watch *watch, const struct source_context *context, uint64_t now_ns)
{
	struct rlimit limit = {0};
	getrlimit(RLIMIT_NOFILE, &limit);
	watch->fds_left = limit.rlim_cur > RESERVED_FDS ? limit.rlim_cur - RESERVED_FDS : 0;
	watch->has_clocks = access("/proc/self/schedstat", R_OK) == 0;
	watch->load_fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
	watch->follows_children = !context->options->no_children;
	/* All start as strangers, so one that is born during the listing below is new. */
	add_children(watch);
	struct pid_list descendants = {0};
	source_descendants(context, &descendants);
	for (size_t i = 0; i < context->pids.count; i++)
		add_process(watch, context->pids.items[i]);
	for (size_t i = 0; i < descendants.count; i++)
		add_process(watch, descendants.items[i]);
	free(descendants.items);
	watch_search(watch, now_ns);
}

static void emit_exit(struct watch *watch, pid_t pid, pid_t tid, uint64_t time_ns)
{
	if (watch->sink.take)
		event_emit(watch->sink,
			   &(struct event){EVENT_EXIT, (uint32_t)pid, (uint32_t)tid, time_ns,
					   .parent = {(uint32_t)pid, (uint32_t)pid}});
}

static void forget_threads(struct watch *watch, uint64_t now_ns)
{
	size_t kept = 0;
	for (size_t i = 0; i < watch->threads.count; i++) {
		struct watched_thread *thread = watch->threads.items[i];
		if (!thread->gone) {
			watch->threads.items[kept++] = thread;
			continue;
		}
		/* The mappings are reported under the leader's id, which therefore exits last. */
		if (thread->tid != thread->process->pid && thread->name[0])
			emit_exit(watch, thread->process->pid, thread->tid, now_ns);
		if (thread->clock_fd >= 0 && close(thread->clock_fd) == 0)
			watch->fds_left++;
		thread->process->thread_count--;
		intmap_remove(&watch->known, key_of(thread->tid, KNOWN_THREAD));
		free(thread->user);
		free(thread);
	}
	watch->threads.count = kept;
}

void watch_forget(struct watch *watch, uint64_t now_ns)
{
	forget_threads(watch, now_ns);
	size_t kept = 0;
	for (size_t i = 0; i < watch->processes.count; i++) {
		struct watched_process *process = watch->processes.items[i];
		if (process->thread_count) {
			watch->processes.items[kept++] = process;
			continue;
		}
		if (process->mappings.count)
			emit_exit(watch, process->pid, process->pid, now_ns);
		intmap_remove(&watch->known, key_of(process->pid, KNOWN_PROCESS));
		free(process->mappings.items);
		free(process);
	}
	watch->processes.count = kept;
}

void watch_release(struct watch *watch)
{
	for (size_t i = 0; i < watch->threads.count; i++)
		watch->threads.items[i]->gone = true;
	watch->sink.take = NULL;
	watch_forget(watch, 0);
	if (watch->searched_ns && watch->load_fd >= 0)
		close(watch->load_fd);
	free(watch->threads.items);
	free(watch->processes.items);
	free(watch->ids.items);
	intmap_release(&watch->known);
	intmap_release(&watch->strangers);
	buffer_release(&watch->text);
	*watch = (struct watch){0};
}

bool watch_clock(struct watch *watch, struct watched_thread *thread, struct thread_clock *clock)
{
	*clock = (struct thread_clock){0};
	bool found = thread->clock_fd >= 0 ? procfs_read_again(&watch->text, thread->clock_fd)
					   : procfs_read(&watch->text, "/proc/%d/task/%d/%s",
							 thread->process->pid, thread->tid,
							 watch->has_clocks ? "schedstat" : "comm");
	struct span text = buffer_span(&watch->text);
	if (found && watch->has_clocks) {
		span_to_u64(span_cut_word(&text), &clock->running_ns);
		span_to_u64(span_cut_word(&text), &clock->ready_ns);
		span_to_u64(span_cut_word(&text), &clock->slices);
	}
	return found;
}

static const struct procfs_mapping *mapping_at(const struct watched_process *process,
					       uint64_t runtime_addr)
{
	size_t low = 0, high = process->mappings.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct procfs_mapping *mapping = &process->mappings.items[middle];
		if (runtime_addr >= mapping->map.end)
			low = middle + 1;
		else if (runtime_addr < mapping->map.start)
			high = middle;
		else
			return mapping;
	}
	return NULL;
}

static bool is_reported(const struct watched_process *process, const struct event_mmap *map)
{
	const struct procfs_mapping *known = mapping_at(process, map->start);
	return known && known->executable && known->map.start == map->start &&
	       known->map.end == map->end && known->map.file_offset == map->file_offset &&
	       known->map.inode == map->inode;
}

static void read_mappings(struct watch *watch, struct watched_process *process, uint64_t time_ns)
{
	uint64_t began_ns = self_now_ns();
	if (!procfs_read_maps(&watch->text, process->pid) || !watch->text.len)
		return;
	struct watched_process old = *process;
	memset(&process->mappings, 0, sizeof process->mappings);
	struct procfs_mapping mapping;
	for (struct span maps = buffer_span(&watch->text); procfs_next_mapping(&maps, &mapping);) {
		if (mapping.executable && !is_reported(&old, &mapping.map))
			procfs_emit_mapping(process->pid, mapping.map, time_ns, watch->sink);
		mapping.map.path = SPAN("");
		if (mapping.executable || mapping.writable)
			ARRAY_PUSH(&process->mappings, mapping);
	}
	free(old.mappings.items);
	uint64_t now_ns = self_now_ns();
	process->maps_due_ns = now_ns + MAPS_INTERVAL_NS + (now_ns - began_ns) * MAPS_COST_FACTOR;
}

static size_t stack_bytes(const struct procfs_mapping *stack, uint64_t sp)
{
	if (!stack || stack->map.end - stack->map.start > MAX_STACK_MAPPING_BYTES)
		return HEAP_STACK_BYTES;
	return stack->map.end - sp < MAX_STACK_BYTES ? stack->map.end - sp : MAX_STACK_BYTES;
}

struct thread_details watch_refresh(struct watch *watch, struct watched_thread *thread, uint64_t pc,
				    uint64_t sp, uint64_t time_ns)
{
	struct watched_process *process = thread->process;
	procfs_read(&watch->text, "/proc/%d/task/%d/status", process->pid, thread->tid);
	struct span status = buffer_span(&watch->text), name = procfs_field(status, "Name");
	struct thread_details details = {
		.sleeps = procfs_field_number(status, "voluntary_ctxt_switches")};
	uint64_t code_kib =
		procfs_field_number(status, "VmExe") + procfs_field_number(status, "VmLib");

	name = span_take(name, sizeof thread->name - 1);
	bool renamed = !span_is(name, thread->name);
	if (renamed) {
		snprintf(thread->name, sizeof thread->name, "%.*s", SPAN_ARG(name));
		procfs_emit_name(process->pid, thread->tid, time_ns, watch->sink);
	}
	const struct procfs_mapping *code = mapping_at(process, pc);
	if ((renamed && thread->tid == process->pid) || code_kib != process->code_kib ||
	    (pc && (!code || !code->executable || !mapping_at(process, sp))) ||
	    self_now_ns() >= process->maps_due_ns)
		read_mappings(watch, process,
			      watch->mapping_time_ns ? watch->mapping_time_ns : time_ns);
	process->code_kib = code_kib;
	details.stack_bytes = stack_bytes(mapping_at(process, sp), sp);
	return details;
}
