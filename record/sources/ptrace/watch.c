#include "record/sources/ptrace/watch.h"

#include "core/base/self.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

/* Listing everything makes up for what the new ids did not show, or stands in for them. */
#define SEARCH_INTERVAL_NS 100000000u
#define BLIND_SEARCH_INTERVAL_NS 5000000u
#define SEARCH_COST_FACTOR 50
#define MAX_NEW_IDS 64
/* From its start until it attaches. gdb takes a good part of that. */
#define DEBUGGER_START_NS 3000000000u
#define RESERVED_FDS 64
#define FILE_BYTES 16384
/* In a stat file, counted from the end of the name. */
#define USER_TIME_FIELD 12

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

static struct watched_process *find_process(const struct watch *watch, pid_t pid)
{
	uint32_t index = intmap_get(&watch->known, key_of(pid, KNOWN_PROCESS));
	return index == INTMAP_NONE ? NULL : watch->processes.items[index];
}

/* CPU time */

static bool read_cpu_time(struct watch *watch, struct watched_process *process)
{
	if (!procfs_read(&watch->text, "/proc/%d/stat", process->pid))
		return false;
	struct span rest = buffer_span(&watch->text);
	rest = span_drop(rest, span_find_last_char(rest, ')') + 1);
	for (int field = 1; field < USER_TIME_FIELD; field++)
		span_cut_word(&rest);
	/* Its user and system time, and then its children's. */
	uint64_t ticks[4], tick_ns = 1000000000 / (uint64_t)sysconf(_SC_CLK_TCK);
	for (size_t i = 0; i < COUNT_OF(ticks); i++)
		if (!span_to_u64(span_cut_word(&rest), &ticks[i]))
			return false;
	process->last.own_ns = (ticks[0] + ticks[1]) * tick_ns;
	process->last.family_ns = process->last.own_ns + (ticks[2] + ticks[3]) * tick_ns;
	return true;
}

static void begin_to_count(struct watch *watch, struct watched_process *process)
{
	read_cpu_time(watch, process);
	watch->at_start.own_ns += process->last.own_ns;
	watch->at_start.family_ns += process->last.family_ns;
}

/* Either sum can fall short: the first lacks the children that we never saw, and the second those
 * that nobody waited for. A parent is read before its children, so none counts twice. */
uint64_t watch_cpu_ns(struct watch *watch)
{
	struct cpu_time sum = watch->departed;
	for (size_t i = 0; i < watch->processes.count; i++) {
		struct watched_process *process = watch->processes.items[i];
		if (!watch->counts)
			begin_to_count(watch, process);
		if (read_cpu_time(watch, process) || process->is_root)
			sum.family_ns += process->last.family_ns;
		sum.own_ns += process->last.own_ns;
	}
	watch->counts = true;
	uint64_t own_ns = gain(watch->at_start.own_ns, sum.own_ns);
	uint64_t family_ns = gain(watch->at_start.family_ns, sum.family_ns);
	return watch->follows_children && family_ns > own_ns ? family_ns : own_ns;
}

uint64_t watch_process_clock(const struct watched_process *process)
{
	clockid_t id;
	struct timespec time;
	if (clock_getcpuclockid(process->pid, &id) != 0 || clock_gettime(id, &time) != 0)
		return 0;
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

uint64_t watch_crowds_clock(const struct watch *watch, size_t thread_count)
{
	uint64_t sum_ns = 0;
	for (size_t i = 0; i < watch->processes.count; i++)
		if (watch->processes.items[i]->thread_count > thread_count)
			sum_ns += watch_process_clock(watch->processes.items[i]);
	return sum_ns;
}

/* Finding threads and processes */

static void add_thread(struct watch *watch, struct watched_process *process, pid_t tid,
		       uint64_t found_after_ns)
{
	if (knows(watch, tid, KNOWN_THREAD))
		return;
	struct watched_thread *thread = mem_alloc(1, sizeof *thread);
	*thread = (struct watched_thread){process, tid, found_after_ns, .fds = {-1, -1}};
	ARRAY_PUSH(&watch->threads, thread);
	intmap_put(&watch->known, key_of(tid, KNOWN_THREAD), 0);
	process->thread_count++;
}

static void add_threads(struct watch *watch, struct watched_process *process,
			uint64_t found_after_ns)
{
	procfs_threads(process->pid, &watch->ids);
	for (size_t i = 0; i < watch->ids.count; i++)
		add_thread(watch, process, watch->ids.items[i], found_after_ns);
}

static struct watched_process *add_process(struct watch *watch, pid_t pid)
{
	struct watched_process *process = mem_zalloc(1, sizeof *process);
	process->pid = pid;
	process->is_newborn = watch->counts;
	intmap_put(&watch->known, key_of(pid, KNOWN_PROCESS), (uint32_t)watch->processes.count);
	ARRAY_PUSH(&watch->processes, process);
	return process;
}

void watch_add(struct watch *watch, pid_t pid)
{
	if (find_process(watch, pid))
		return;
	struct watched_process *process = add_process(watch, pid);
	process->is_root = true;
	process->is_newborn = false;
	if (watch->counts)
		begin_to_count(watch, process);
	add_threads(watch, process, 0);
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

static void list_everything(struct watch *watch)
{
	uint64_t began_ns = self_now_ns();
	if (watch->follows_children)
		add_children(watch);
	for (size_t i = 0; i < watch->processes.count; i++)
		add_threads(watch, watch->processes.items[i], watch->searched_ns);
	/* A process that another waits for takes its count with it. */
	if (watch->counts)
		watch_cpu_ns(watch);
	uint64_t cost_ns = least(self_now_ns() - began_ns, SEARCH_INTERVAL_NS / 10);
	watch->search_due_ns = began_ns + cost_ns * SEARCH_COST_FACTOR +
			       (watch->last_id ? SEARCH_INTERVAL_NS : BLIND_SEARCH_INTERVAL_NS);
}

/* False if no task has it. */
static bool examine_id(struct watch *watch, pid_t id, uint64_t now_ns)
{
	if (!procfs_read(&watch->text, "/proc/%d/status", id))
		return false;
	pid_t pid = (pid_t)procfs_field_number(buffer_span(&watch->text), "Tgid");
	pid_t parent = (pid_t)procfs_field_number(buffer_span(&watch->text), "PPid");
	struct watched_process *process = find_process(watch, pid);
	if (id == pid)
		debuggers_notice(&watch->debuggers, pid, now_ns);
	if (!process && id == pid && watch->follows_children && find_process(watch, parent))
		process = add_process(watch, pid);
	if (process)
		add_thread(watch, process, id, watch->searched_ns);
	return true;
}

static void expect_debugger(void *context, pid_t debugger, pid_t named)
{
	struct watch *watch = context;
	for (size_t i = 0; knows(watch, named, KNOWN_THREAD) && i < watch->threads.count; i++) {
		struct watched_process *process = watch->threads.items[i]->process;
		if (watch->threads.items[i]->tid == named) {
			process->debugger = debugger;
			process->debugger_due_ns = self_now_ns() + DEBUGGER_START_NS;
		}
	}
}

bool watch_awaits_debugger(const struct watched_process *process, uint64_t now_ns)
{
	return now_ns < process->debugger_due_ns &&
	       (kill(process->debugger, 0) == 0 || errno != ESRCH);
}

/* The load average ends with the id that was given out last. */
static uint64_t read_last_id(struct watch *watch)
{
	procfs_read_again(&watch->text, watch->load_fd);
	struct span text = buffer_span(&watch->text);
	uint64_t id;
	return span_to_u64(span_cut_last_word(&text), &id) ? id : 0;
}

void watch_search(struct watch *watch, uint64_t now_ns)
{
	/* A task has its id some time before it is listed, so each gets a second chance. */
	for (size_t i = 0; i < watch->unlisted.count; i++)
		examine_id(watch, watch->unlisted.items[i], now_ns);
	watch->unlisted.count = 0;
	uint64_t id = watch->last_id;
	watch->last_id = read_last_id(watch);
	bool are_few = watch->last_id - id <= MAX_NEW_IDS;
	while (are_few && id++ < watch->last_id)
		if (!examine_id(watch, (pid_t)id, now_ns))
			ARRAY_PUSH(&watch->unlisted, (pid_t)id);
	if (!are_few || now_ns >= watch->search_due_ns)
		list_everything(watch);
	debuggers_find(&watch->debuggers, now_ns, expect_debugger, watch);
	watch->searched_ns = now_ns;
}

void watch_start(struct watch *watch, const struct source_context *context, uint64_t now_ns)
{
	struct rlimit limit = {0};
	getrlimit(RLIMIT_NOFILE, &limit);
	watch->fds_left = gain(RESERVED_FDS, limit.rlim_cur) / 2;
	/* Without CONFIG_SCHED_INFO there is no file, and some kernels leave it all zeros. */
	watch->has_clocks = procfs_read(&watch->text, "/proc/self/schedstat") &&
			    !span_starts(buffer_span(&watch->text), "0 0 0");
	watch->has_calls = procfs_read(&watch->text, "/proc/self/syscall") || errno != ENOENT;
	watch->load_fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
	watch->started = true;
	watch->last_id = read_last_id(watch);
	watch->searched_ns = now_ns;
	if (!context)
		return;
	watch->follows_children = !context->options->no_children;
	/* All start as strangers, so one that is born during the listing below is new. */
	add_children(watch);
	for (size_t i = 0; i < context->pids.count; i++)
		watch_add(watch, context->pids.items[i]);
	struct pid_list descendants = {0};
	source_descendants(context, &descendants);
	for (size_t i = 0; i < descendants.count; i++)
		add_process(watch, descendants.items[i]);
	free(descendants.items);
	watch_search(watch, now_ns);
}

/* Forgetting them */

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
		for (size_t file = 0; file < THREAD_FILE_COUNT; file++)
			if (thread->fds[file] >= 0 && close(thread->fds[file]) == 0)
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
			if (kept != i)
				intmap_put(&watch->known, key_of(process->pid, KNOWN_PROCESS),
					   (uint32_t)kept);
			watch->processes.items[kept++] = process;
			continue;
		}
		emit_exit(watch, process->pid, process->pid, now_ns);
		watch->departed.own_ns += process->last.own_ns;
		watch->departed.family_ns += process->is_root ? process->last.family_ns : 0;
		intmap_remove(&watch->known, key_of(process->pid, KNOWN_PROCESS));
		memory_map_release(&process->map);
		free(process);
	}
	watch->processes.count = kept;
}

/* With 0, all of them. */
void watch_remove(struct watch *watch, pid_t pid)
{
	for (size_t i = 0; i < watch->threads.count; i++)
		watch->threads.items[i]->gone |=
			!pid || watch->threads.items[i]->process->pid == pid;
	struct event_sink sink = watch->sink;
	watch->sink.take = NULL;
	watch_forget(watch, 0);
	watch->sink = sink;
}

void watch_release(struct watch *watch)
{
	watch_remove(watch, 0);
	if (watch->started && watch->load_fd >= 0)
		close(watch->load_fd);
	free(watch->threads.items);
	free(watch->processes.items);
	free(watch->ids.items);
	free(watch->unlisted.items);
	intmap_release(&watch->known);
	intmap_release(&watch->strangers);
	debuggers_release(&watch->debuggers);
	buffer_release(&watch->text);
	*watch = (struct watch){0};
}

/* Looking at a thread */

/* A file stays open, while there are descriptors to spare. */
static bool read_file(struct watch *watch, struct watched_thread *thread, enum thread_file file)
{
	int fd = thread->fds[file];
	if (fd < 0) {
		char path[64];
		snprintf(path, sizeof path, "/proc/%d/task/%d/%s", thread->process->pid,
			 thread->tid, file == THREAD_STATUS ? "status" : "schedstat");
		if ((fd = open(path, O_RDONLY | O_CLOEXEC)) < 0)
			return false;
		if (watch->fds_left && watch->has_clocks) {
			watch->fds_left--;
			thread->fds[file] = fd;
		}
	}
	watch->text.len = 0;
	ssize_t got = pread(fd, buffer_reserve(&watch->text, FILE_BYTES), FILE_BYTES, 0);
	watch->text.len = got > 0 ? (size_t)got : 0;
	if (thread->fds[file] < 0)
		close(fd);
	return got > 0;
}

bool watch_clock(struct watch *watch, struct watched_thread *thread, struct thread_clock *clock)
{
	if (!watch->has_clocks)
		return true;
	if (!read_file(watch, thread, THREAD_SCHEDSTAT))
		return false;
	struct procfs_schedule counted = procfs_schedule(buffer_span(&watch->text));
	clock->running_ns = counted.running_ns;
	clock->ready_ns = counted.ready_ns;
	clock->slices = counted.slices;
	return true;
}

bool watch_status(struct watch *watch, struct watched_thread *thread, uint64_t now_ns,
		  struct thread_clock *clock, struct thread_status *status)
{
	if (!read_file(watch, thread, THREAD_STATUS))
		return false;
	struct watched_process *process = thread->process;
	struct span text = buffer_span(&watch->text), state = procfs_field(text, "State");
	*status = (struct thread_status){'X', procfs_field_number(text, "TracerPid")};
	if (state.len)
		status->state = state.ptr[0];
	clock->sleeps = procfs_field_number(text, "voluntary_ctxt_switches");
	clock->preemptions = procfs_field_number(text, "nonvoluntary_ctxt_switches");

	struct span name = span_take(procfs_field(text, "Name"), sizeof thread->name - 1);
	bool renamed = !span_is(name, thread->name);
	uint64_t code_kib = procfs_field_number(text, "VmExe") + procfs_field_number(text, "VmLib");
	if (code_kib != process->code_kib || (renamed && thread->tid == process->pid))
		process->map.due_ns = 0;
	process->code_kib = code_kib;
	if (renamed) {
		snprintf(thread->name, sizeof thread->name, "%.*s", SPAN_ARG(name));
		procfs_emit_name(process->pid, thread->tid, now_ns, watch->sink);
	}
	return true;
}

size_t watch_mappings(struct watch *watch, struct watched_process *process, uint64_t pc,
		      uint64_t sp, uint64_t now_ns)
{
	if (!memory_map_is_current(&process->map, pc, sp, now_ns))
		memory_map_read(&process->map, process->pid, now_ns, watch->sink, &watch->text);
	return memory_map_stack_bytes(&process->map, sp);
}
