#include "record/sources/perf/census.h"

#include "core/base/intmap.h"
#include "record/process/cgroup.h"
#include "record/process/procfs.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <signal.h>

/* A thread still runs in the kernel after its exit has been reported. */
#define AFTERLIFE_NS 200000000u
/* How many threads are checked for a missed exit at a time. */
#define CHECKS_PER_TIDY 16
/* The id of a thread that has been collected, but has yet to leave its processor. */
#define GONE UINT32_MAX

struct member {
	uint32_t pid, tid;
	uint64_t exit_ns; /* 0 while it lives */
	/* For a process's first thread. */
	bool has_mappings, has_cgroup;
};

struct census {
	struct event_sink next;
	ARRAY(struct member) members;
	struct intmap by_tid;
	size_t next_check;
	struct buffer text;
};

struct census *census_new(struct event_sink next)
{
	struct census *census = mem_zalloc(1, sizeof *census);
	census->next = next;
	return census;
}

void census_free(struct census *census)
{
	if (!census)
		return;
	free(census->members.items);
	intmap_release(&census->by_tid);
	buffer_release(&census->text);
	free(census);
}

static struct member *find_member(struct census *census, uint32_t tid)
{
	uint32_t index = intmap_get(&census->by_tid, tid);
	return index == INTMAP_NONE ? NULL : &census->members.items[index];
}

/* The result, like that of find_member(), lasts until a member is added or removed. */
static struct member *add_member(struct census *census, uint32_t pid, uint32_t tid)
{
	intmap_put(&census->by_tid, tid, (uint32_t)census->members.count);
	ARRAY_PUSH(&census->members, (struct member){pid, tid});
	return &census->members.items[census->members.count - 1];
}

static void remove_member(struct census *census, struct member *member, uint64_t time_ns)
{
	uint32_t pid = member->pid, tid = member->tid;
	event_emit(census->next,
		   &(struct event){EVENT_EXIT, pid, tid, time_ns, .parent = {pid, pid}});
	*member = census->members.items[--census->members.count];
	intmap_put(&census->by_tid, member->tid, (uint32_t)(member - census->members.items));
	intmap_remove(&census->by_tid, tid);
}

static void emit_mappings(struct census *census, uint32_t pid, uint64_t time_ns)
{
	if (!procfs_read_maps(&census->text, (pid_t)pid))
		return;
	struct procfs_mapping mapping;
	for (struct span maps = buffer_span(&census->text); procfs_next_mapping(&maps, &mapping);)
		if (mapping.executable)
			procfs_emit_mapping((pid_t)pid, mapping.map, time_ns, census->next);
}

static struct member *introduce(struct census *census, uint32_t pid, uint32_t tid, uint64_t time_ns)
{
	struct member *member = find_member(census, tid);
	if (member && member->pid == pid)
		return member;
	if (member)
		remove_member(census, member, time_ns);
	if (tid && tid != GONE)
		procfs_emit_name((pid_t)pid, (pid_t)tid, time_ns, census->next);
	else
		event_emit(
			census->next,
			&(struct event){EVENT_COMM, pid, tid, time_ns,
					.comm.name = span_of(tid ? "[exiting]" : "[interrupts]")});
	return add_member(census, pid, tid);
}

static void describe(struct census *census, uint32_t pid, uint32_t tid, uint64_t time_ns)
{
	struct member *first = introduce(census, pid, pid, time_ns);
	if (!first->has_mappings && pid && pid != GONE)
		emit_mappings(census, pid, time_ns);
	first->has_mappings = true;
	introduce(census, pid, tid, time_ns);
}

static void label(struct census *census, uint32_t pid, uint64_t time_ns)
{
	struct member *first = find_member(census, pid);
	if (first->has_cgroup || !pid || pid == GONE)
		return;
	first->has_cgroup = true;
	struct span path = cgroup_of((pid_t)pid, &census->text);
	if (path.len)
		event_emit(census->next,
			   &(struct event){EVENT_CGROUP, pid, pid, time_ns, .comm.name = path});
}

/* An exiting thread has registers, but no memory for them to point into. */
static void drop_user_part(struct event_sample *sample)
{
	sample->register_mask = 0;
	for (size_t i = 0; i < sample->chain_length; i++)
		if (sample->chain[i] == (uint64_t)PERF_CONTEXT_USER)
			sample->chain_length = i;
}

static void on_sample(struct census *census, struct event *event)
{
	if (event->pid == GONE || event->tid == GONE)
		event->pid = event->tid = GONE;
	describe(census, event->pid, event->tid, event->time_ns);
	label(census, event->pid, event->time_ns);
	if (event->sample.in_kernel && !event->sample.stack.len)
		drop_user_part(&event->sample);
	event_emit(census->next, event);
}

/* A child may be gone before anyone could look at it, so it gets what its parent has. */
static void on_fork(struct census *census, const struct event *event)
{
	bool is_process = event->pid == event->tid;
	if (!is_process && !find_member(census, event->pid))
		return;
	struct member *earlier = find_member(census, event->tid);
	if (earlier)
		remove_member(census, earlier, event->time_ns);
	describe(census, event->parent.pid, event->parent.tid, event->time_ns);
	label(census, event->parent.pid, event->time_ns);
	add_member(census, event->pid, event->tid)->has_mappings = is_process;
	event_emit(census->next, event);
}

static void on_comm(struct census *census, const struct event *event)
{
	struct member *member = find_member(census, event->tid);
	if (event->comm.exec) {
		member = member ? member : add_member(census, event->pid, event->tid);
		*member = (struct member){event->pid, event->tid, .has_mappings = true};
	}
	if (member)
		event_emit(census->next, event);
}

static void on_exit_event(struct census *census, const struct event *event)
{
	struct member *member = find_member(census, event->tid);
	if (member)
		member->exit_ns = event->time_ns;
}

static void on_mmap(struct census *census, const struct event *event)
{
	const struct member *first = find_member(census, event->pid);
	struct event of_process = *event;
	of_process.tid = event->pid;
	if (first && first->has_mappings)
		event_emit(census->next, &of_process);
}

/* What was lost may have been a mapping. */
static void on_lost(struct census *census, const struct event *event)
{
	for (size_t i = 0; i < census->members.count; i++)
		census->members.items[i].has_mappings = false;
	event_emit(census->next, event);
}

static void take(void *context, const struct event *event)
{
	struct census *census = context;
	if (event->kind == EVENT_SAMPLE) {
		struct event sample = *event;
		on_sample(census, &sample);
	} else if (event->kind == EVENT_FORK) {
		on_fork(census, event);
	} else if (event->kind == EVENT_COMM) {
		on_comm(census, event);
	} else if (event->kind == EVENT_EXIT) {
		on_exit_event(census, event);
	} else if (event->kind == EVENT_MMAP) {
		on_mmap(census, event);
	} else if (event->kind == EVENT_LOST) {
		on_lost(census, event);
	}
}

struct event_sink census_sink(struct census *census)
{
	return (struct event_sink){take, census};
}

/* A process that leaves the recorded cgroup exits unseen. */
static void check_for_exit(struct member *member, uint64_t time_ns)
{
	if (!member->exit_ns && member->tid && member->tid != GONE &&
	    kill((pid_t)member->tid, 0) != 0 && errno == ESRCH)
		member->exit_ns = time_ns;
}

void census_tidy(struct census *census, uint64_t time_ns)
{
	for (size_t i = 0; i < CHECKS_PER_TIDY && i < census->members.count; i++)
		check_for_exit(&census->members.items[census->next_check++ % census->members.count],
			       time_ns);
	for (size_t i = census->members.count; i-- > 0;) {
		struct member *member = &census->members.items[i];
		if (member->exit_ns && member->exit_ns + AFTERLIFE_NS < time_ns)
			remove_member(census, member, time_ns);
	}
}
