#include "record/sources/inject/thread_waits.h"

#include "core/base/self.h"
#include "record/process/procfs.h"

#include <sched.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <unistd.h>

#define LONG_TIMEOUT_MS 100
/* In a stat file, after the name. */
#define PROCESSOR_FIELD 36

static bool moves_all_or_part(long number, const unsigned long *arguments)
{
	if (number == SYS_recvfrom || number == SYS_recvmsg)
		return arguments[number == SYS_recvfrom ? 3 : 2] & MSG_WAITALL;
	return number == SYS_write || number == SYS_writev || number == SYS_sendto ||
	       number == SYS_sendmsg;
}

static struct span stat_field(pid_t tid, size_t index, struct buffer *scratch)
{
	procfs_read(scratch, "/proc/%d/task/%d/stat", tid, tid);
	struct span rest = buffer_span(scratch), field = {0};
	rest = span_drop(span_drop(rest, span_find_last_char(rest, ')')), 2);
	for (size_t i = 0; i <= index; i++)
		field = span_cut(&rest, ' ');
	return field;
}

#if defined(__x86_64__)

/* When it last ran, in whole milliseconds by its processor's clock; 0 if the kernel does not say.
 */
static uint64_t last_ran_ms(pid_t tid, struct buffer *scratch)
{
	procfs_read(scratch, "/proc/%d/sched", tid);
	const char *line = strstr(buffer_string(scratch), "\nse.exec_start"),
		   *colon = line ? strchr(line, ':') : NULL;
	return colon ? strtoull(colon + 1, NULL, 10) : 0;
}

/* Each processor's clock leaves out its own interrupts, so we visit the thread's. 0 if unknown. */
static uint64_t asleep_since_ns(pid_t tid, struct buffer *scratch)
{
	uint64_t processor, then_ms = last_ran_ms(tid, scratch), now_ms = 0;
	cpu_set_t ours, its;
	if (!then_ms || !span_to_u64(stat_field(tid, PROCESSOR_FIELD, scratch), &processor) ||
	    sched_getaffinity(0, sizeof ours, &ours) != 0)
		return 0;
	CPU_ZERO(&its);
	CPU_SET(processor, &its);
	if (sched_setaffinity(0, sizeof its, &its) == 0)
		now_ms = last_ran_ms((pid_t)syscall(SYS_gettid), scratch);
	uint64_t now_ns = self_now_ns();
	sched_setaffinity(0, sizeof ours, &ours);
	return now_ms > then_ms ? now_ns - (now_ms - then_ms - 1) * NS_PER_MS : 0;
}

static uint64_t switch_count(pid_t tid, struct buffer *scratch)
{
	procfs_read(scratch, "/proc/%d/status", tid);
	return procfs_field_number(buffer_span(scratch), "voluntary_ctxt_switches");
}

static void examine_timeout(struct thread_wait *wait, pid_t tid, long number, int timeout_ms,
			    struct buffer *scratch)
{
	if ((number != SYS_epoll_wait && number != SYS_epoll_pwait) || timeout_ms < LONG_TIMEOUT_MS)
		return;
	wait->switch_count = switch_count(tid, scratch);
	wait->since_ns = asleep_since_ns(tid, scratch);
	wait->timeout_ms = wait->since_ns ? timeout_ms : 0;
}

/* If the stop is its only switch since, it is still in the same call. */
void thread_wait_shorten(const struct thread_wait *wait, pid_t tid)
{
	struct user_regs_struct call;
	struct buffer scratch = {0};
	if (wait->timeout_ms && ptrace(PTRACE_GETREGS, tid, NULL, &call) == 0 &&
	    (call.orig_rax == SYS_epoll_wait || call.orig_rax == SYS_epoll_pwait) &&
	    (long)call.rax < 0 && (int)call.r10 == wait->timeout_ms &&
	    switch_count(tid, &scratch) == wait->switch_count + 1) {
		long left_ms =
			wait->timeout_ms - (long)((self_now_ns() - wait->since_ns) / NS_PER_MS);
		ptrace(PTRACE_POKEUSER, tid, (void *)offsetof(struct user, regs.r10),
		       (void *)(left_ms > 1 ? left_ms : 1));
	}
	buffer_release(&scratch);
}

#else

/* Elsewhere the call fails with EINTR, and the program works out what is left. */
static void examine_timeout(struct thread_wait *wait, pid_t tid, long number, int timeout_ms,
			    struct buffer *scratch)
{
	(void)wait, (void)tid, (void)number, (void)timeout_ms, (void)scratch;
}

void thread_wait_shorten(const struct thread_wait *wait, pid_t tid)
{
	(void)wait, (void)tid;
}

#endif

struct thread_wait thread_wait_examine(pid_t tid, struct buffer *scratch)
{
	struct thread_wait wait = {0};
	long number;
	unsigned long in[4];
	if (!procfs_read(scratch, "/proc/%d/syscall", tid) ||
	    sscanf(buffer_string(scratch), "%ld %lx %lx %lx %lx", &number, in, in + 1, in + 2,
		   in + 3) != 5)
		return wait;
	wait.would_be_cut_short =
		moves_all_or_part(number, in) && span_is(stat_field(tid, 0, scratch), "S");
	examine_timeout(&wait, tid, number, (int)in[3], scratch);
	return wait;
}
