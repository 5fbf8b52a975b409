#include "record/sources/root/opener.h"

#include "core/base/self.h"
#include "symbols/generated/jit_source.h"
#include "symbols/search/handover.h"

#include <unistd.h>

#define LOOK_NS 1000000000u

struct generating_process {
	struct jit_source source;
	bool has_sent_map;
};

static struct generating_process *find_process(struct opener *opener, uint32_t pid)
{
	uint32_t index = intmap_get(&opener->by_pid, pid);
	return index == INTMAP_NONE ? NULL : &opener->processes.items[index];
}

static struct generating_process *add_process(struct opener *opener, uint32_t pid)
{
	if (!find_process(opener, pid)) {
		struct generating_process process = {0};
		jit_source_init(&process.source, (int)pid, true);
		intmap_put(&opener->by_pid, pid, (uint32_t)opener->processes.count);
		ARRAY_PUSH(&opener->processes, process);
	}
	return find_process(opener, pid);
}

/* Closes the descriptor. False if there is none. */
static bool send_jit_file(struct opener *opener, int pid, int fd, bool is_dump)
{
	if (fd < 0)
		return false;
	const uint64_t words[] = {(uint64_t)pid, is_dump};
	wire_send(opener->wire, WIRE_JIT_FILE, (struct span){(const char *)words, sizeof words},
		  fd);
	close(fd);
	return true;
}

static void look_for_map(struct opener *opener, struct generating_process *process)
{
	struct stat status;
	if (!process->has_sent_map)
		process->has_sent_map =
			send_jit_file(opener, process->source.pid,
				      jit_source_open_map(&process->source, NULL, &status), false);
}

static void end_process(struct opener *opener, uint32_t pid)
{
	struct generating_process *process = find_process(opener, pid);
	if (!process)
		return;
	look_for_map(opener, process);
	jit_source_release(&process->source);
	*process = opener->processes.items[--opener->processes.count];
	intmap_put(&opener->by_pid, (uint64_t)process->source.pid,
		   intmap_get(&opener->by_pid, pid));
	intmap_remove(&opener->by_pid, pid);
}

static void send_mapping(struct opener *opener, const struct event *event)
{
	const struct event_mmap *map = &event->mmap;
	char *path = mem_format("%.*s", SPAN_ARG(map->path));
	bool is_dump = jit_source_is_dump(path),
	     is_file = !is_dump && !event_mmap_is_anonymous(map);
	struct module_request request = {
		path, event_mmap_build_id(map), map->inode, (int)event->pid, map->start, map->end};
	int fd = is_file ? module_open_for(&request) : -1;
	wire_send_event(opener->wire, event, fd);
	if (fd >= 0)
		close(fd);
	if (!is_file || span_starts(map->path, "/memfd:")) {
		struct jit_source *source = &add_process(opener, event->pid)->source;
		struct stat status;
		if (is_dump)
			send_jit_file(opener, source->pid,
				      jit_source_open_dump(source, NULL, path, &status), true);
	}
	free(path);
}

static void take(void *context, const struct event *event)
{
	struct opener *opener = context;
	if ((event->kind == EVENT_EXIT && event->pid == event->tid) ||
	    (event->kind == EVENT_COMM && event->comm.exec))
		end_process(opener, event->pid);
	if (event->kind == EVENT_MMAP && event->pid != EVENT_KERNEL_PID)
		send_mapping(opener, event);
	else
		wire_send_event(opener->wire, event, -1);
}

struct event_sink opener_sink(struct opener *opener)
{
	return (struct event_sink){take, opener};
}

void opener_look(struct opener *opener, bool at_end)
{
	if (!at_end && self_now_ns() - opener->looked_ns < LOOK_NS)
		return;
	opener->looked_ns = self_now_ns();
	for (size_t i = 0; i < opener->processes.count; i++)
		look_for_map(opener, &opener->processes.items[i]);
}

void opener_release(struct opener *opener)
{
	for (size_t i = 0; i < opener->processes.count; i++)
		jit_source_release(&opener->processes.items[i].source);
	free(opener->processes.items);
	intmap_release(&opener->by_pid);
}
