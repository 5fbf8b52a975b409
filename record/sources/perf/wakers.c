#include "record/sources/perf/wakers.h"

#include "record/process/procfs.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EVENT_FOLDER "events/sched/sched_waking"
/* Every tracepoint's data has these flags in its third byte. */
#define FLAGS_OFFSET 2
#define IN_HARD_INTERRUPT 0x08
#define IN_SOFT_INTERRUPT 0x10
/* <linux/mount.h> and the C library's headers do not get on. */
#define MOUNT_CLOSE_ON_EXEC 1
#define MOUNT_CREATE 6

/* Where it is not mounted, as in most containers, a mount that is attached nowhere will do. */
static int open_tracefs(void)
{
	static const char *const folders[] = {"/sys/kernel/tracing", "/sys/kernel/debug/tracing"};
	for (size_t i = 0; i < COUNT_OF(folders); i++) {
		int fd = open(folders[i], O_PATH | O_CLOEXEC);
		if (fd >= 0 && faccessat(fd, EVENT_FOLDER, F_OK, 0) == 0)
			return fd;
		if (fd >= 0)
			close(fd);
	}
	int fd = -1;
#ifdef SYS_fsopen
	int context = (int)syscall(SYS_fsopen, "tracefs", MOUNT_CLOSE_ON_EXEC);
	if (context >= 0 && syscall(SYS_fsconfig, context, MOUNT_CREATE, NULL, NULL, 0) == 0)
		fd = (int)syscall(SYS_fsmount, context, MOUNT_CLOSE_ON_EXEC, 0);
	if (context >= 0)
		close(context);
#endif
	return fd;
}

static bool number_after(struct span text, const char *label, uint64_t *number)
{
	text = span_drop(text, span_find(text, label));
	return span_eat(&text, label) &&
	       span_to_u64(span_trim(span_take(text, strcspn(text.ptr, ";\n"))), number);
}

bool wakers_plan(struct wakers *wakers, const struct perf_event_attr *like,
		 struct kernel_functions *kernel, struct error *err)
{
	int fd = open_tracefs();
	struct buffer format = {0};
	uint64_t id = 0;
	bool found =
		fd >= 0 && procfs_read(&format, "/proc/self/fd/%d/" EVENT_FOLDER "/format", fd);
	buffer_string(&format);
	found = found && number_after(buffer_span(&format), "\nID:", &id) &&
		number_after(buffer_span(&format), " pid;\toffset:", &wakers->tid_offset);
	buffer_release(&format);
	if (fd >= 0)
		close(fd);
	if (!found)
		return error_set(
			err,
			"--wakers needs the tracepoint sched:sched_waking, which is not in "
			"/sys/kernel/tracing. %s",
			geteuid() ? "Add --root."
				  : "In Docker, add `-v /sys/kernel/tracing:/sys/kernel/tracing`.");
	wakers->attr = *like;
	wakers->attr.type = PERF_TYPE_TRACEPOINT;
	wakers->attr.config = id;
	wakers->sending = kernel_functions_find(kernel, SPAN("__dev_queue_xmit"));
	return true;
}

static bool passes_through(const struct event_sample *sample, struct kernel_range function)
{
	for (size_t i = 0; i < sample->chain_length; i++)
		if (sample->chain[i] > function.start && sample->chain[i] <= function.end)
			return true;
	return false;
}

bool wakers_interpret(const struct wakers *wakers, struct event_sample *sample)
{
	/* The tracepoint's data follows the chain. Other counters have only padding there. */
	const char *data = (const char *)(sample->chain + sample->chain_length) + sizeof(uint32_t);
	uint32_t size;
	memcpy(&size, data - sizeof size, sizeof size);
	if (size < wakers->tid_offset + sizeof sample->woken_tid)
		return true;
	memcpy(&sample->woken_tid, data + wakers->tid_offset, sizeof sample->woken_tid);

	/* Some kernels also tell the woken thread's counter, whoever the waker is, without a user
	 * chain. */
	size_t user_part = 0;
	while (user_part < sample->chain_length &&
	       sample->chain[user_part] != (uint64_t)PERF_CONTEXT_USER)
		user_part++;
	/* An interrupt is none of the doing of the thread that it lands on. A packet to this
	 * machine is, although its sender delivers it as if in one. */
	bool is_interrupt = data[FLAGS_OFFSET] & IN_HARD_INTERRUPT ||
			    (data[FLAGS_OFFSET] & IN_SOFT_INTERRUPT &&
			     !passes_through(sample, wakers->sending));
	sample->state = SAMPLE_WAKES;
	sample->chain += user_part;
	sample->chain_length -= user_part;
	sample->ip = sample->weight = 0;
	return !is_interrupt && sample->chain_length && sample->woken_tid;
}
