#include "record/sources/perf/stack_pages.h"

#include "record/perfdata/perf_decode.h"
#include "record/process/procfs.h"
#include "record/sources/perf/perf_plan.h"
#include "record/sources/source.h"

#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <unistd.h>

#define SMALLEST_PAGE_BYTES 4096u
/* What a sample copies, and what the kernel may yet put on top of a new stack. */
#define MAX_PAGES 20

static const struct perf_event_attr mapping_attr = {
	.type = PERF_TYPE_SOFTWARE,
	.config = PERF_COUNT_SW_DUMMY,
	.disabled = 1,
	.enable_on_exec = 1,
	.inherit = 1,
	.exclude_kernel = 1,
	.exclude_hv = 1,
	.mmap = 1,
	.use_clockid = 1,
	.clockid = CLOCK_MONOTONIC,
};

/* From the top down, since reading stops where the stack's mapping ends. */
void stack_pages_map(pid_t tid, uint64_t start, uint64_t end)
{
	char bytes[MAX_PAGES];
	struct iovec remote[MAX_PAGES];
	size_t count = 0;
	for (; count < MAX_PAGES && end > start; count++) {
		end = (end - 1) / SMALLEST_PAGE_BYTES * SMALLEST_PAGE_BYTES;
		remote[count] = (struct iovec){(void *)(uintptr_t)end, 1};
	}
	process_vm_readv(tid, &(struct iovec){bytes, count}, 1, remote, count, 0);
}

/* An exec reports the new name before there is a stack, and the vDSO just after. */
static void take_record(void *context, struct span record)
{
	struct exec_listener *listener = context;
	struct event event;
	if (perf_decode(&mapping_attr, record, &event) != PERF_DECODED_EVENT ||
	    event.kind != EVENT_MMAP)
		return;
	held_files_add(listener->files, &event.mmap);
	if (span_is(event.mmap.path, "[vdso]"))
		stack_pages_map((pid_t)event.pid, 0,
				procfs_stack_start((pid_t)event.pid, &listener->text));
}

static void listen_until_stopped(void *context)
{
	struct exec_listener *listener = context;
	worker_hurry();
	while (perf_rings_wait(&listener->rings, listener->fds.items[0], NULL))
		perf_rings_drain(&listener->rings, take_record, listener);
}

static bool keep_fd(struct exec_listener *listener, int fd)
{
	if (fd >= 0)
		ARRAY_PUSH(&listener->fds, fd);
	return fd >= 0;
}

void exec_listener_start(struct exec_listener *listener, const struct perf_placements *placements,
			 pid_t pid, struct held_files *files)
{
	struct error ignored;
	listener->files = files;
	listener->rings.wakes_at_once = true;
	bool ok = keep_fd(listener, eventfd(0, EFD_CLOEXEC)) &&
		  perf_rings_open(&listener->rings, placements, (size_t)getpagesize(), &ignored);
	for (size_t i = 0; ok && i < placements->count; i++) {
		int fd = perf_counter_open(&mapping_attr, pid, placements->items[i].cpu);
		ok = keep_fd(listener, fd) &&
		     ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, listener->rings.all.items[i].fd) == 0;
	}
	if (!ok || !source_has_spare_fds() ||
	    !worker_start(&listener->worker, "execs", listen_until_stopped, listener, &ignored))
		exec_listener_release(listener);
}

void exec_listener_release(struct exec_listener *listener)
{
	if (listener->worker.running)
		eventfd_write(listener->fds.items[0], 1);
	worker_join(&listener->worker);
	for (size_t i = 0; i < listener->fds.count; i++)
		close(listener->fds.items[i]);
	free(listener->fds.items);
	perf_rings_release(&listener->rings);
	buffer_release(&listener->text);
	*listener = (struct exec_listener){0};
}
