#include "record/stopped_call.h"

#include "record/procfs.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <unistd.h>

struct span stopped_call_file(pid_t tid, const struct stopped_call *call,
			      char name[CALL_FILE_BYTES])
{
	char link[64];
	snprintf(link, sizeof link, "/proc/%d/fd/%d", tid, (int)call->arguments[0]);
	ssize_t length = readlink(link, name, CALL_FILE_BYTES);
	return (struct span){name, length > 0 ? (size_t)length : 0};
}

#if defined(__x86_64__)

/* The kernel's own results for "start the call again". */
#define ERESTARTNOINTR 513
#define ERESTARTNOHAND 514

#define CODE_SEGMENT_32_BIT 0x23
#define CLOSE_32_BIT 6

const char *const stopped_call_exceptions = NULL;

bool stopped_call_read(pid_t tid, struct stopped_call *call)
{
	struct user_regs_struct now;
	if (ptrace(PTRACE_GETREGS, tid, NULL, &now) != 0 || (int)now.orig_rax < 0)
		return false;
	bool is_foreign = now.cs == CODE_SEGMENT_32_BIT;
	bool is_close = now.orig_rax == (is_foreign ? CLOSE_32_BIT : SYS_close);
	/* Even after a close() that failed the descriptor is gone, and may be another file by now.
	 */
	*call = (struct stopped_call){is_close ? NUMBER_UNKNOWN : (long)now.orig_rax,
				      is_foreign,
				      {now.rdi, now.rsi, now.rdx, now.r10},
				      (long)now.rax};
	return true;
}

void stopped_call_restart(pid_t tid, const struct stopped_call *call, enum call_restart when)
{
	(void)call;
	long result = when == RESTART_ALWAYS ? -ERESTARTNOINTR : -ERESTARTNOHAND;
	ptrace(PTRACE_POKEUSER, tid, (void *)offsetof(struct user, regs.rax), (void *)result);
}

#elif defined(__aarch64__)

/* By the time of the stop the kernel has decided on restarting, has forgotten that the thread was
 * in a call, and has put the result in place of the first argument. So we go by the instruction,
 * and rewind by hand. */
#define SVC 0xd4000001u
#define INSTRUCTION_SIZE 4

const char *const stopped_call_exceptions = "sigtimedwait(), semop() and getrandom()";

static bool transfer(enum __ptrace_request request, pid_t tid, long set, void *data, size_t size)
{
	struct iovec vector = {data, size};
	return ptrace(request, tid, (void *)set, &vector) == 0 && vector.iov_len == size;
}

/* The kernel still has it, and /proc shows it for a thread that is said to be in a call. */
static bool recover_first_argument(pid_t tid, int number, uint64_t *argument)
{
	int usual;
	if (!transfer(PTRACE_GETREGSET, tid, NT_ARM_SYSTEM_CALL, &usual, sizeof usual) ||
	    !transfer(PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, &number, sizeof number))
		return false;
	struct buffer text = {0};
	procfs_read(&text, "/proc/%d/syscall", tid);
	transfer(PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, &usual, sizeof usual);
	struct span rest = buffer_span(&text);
	bool found = span_is_digits(span_cut_word(&rest)) &&
		     span_hex_to_u64(span_cut_word(&rest), argument);
	buffer_release(&text);
	return found;
}

/* A thread that has returned from a signal handler looks the same, but what we recover then is
 * whatever the handler left. So the argument must be a descriptor of the right kind. */
static bool is_credible(pid_t tid, const struct stopped_call *call)
{
	char name[CALL_FILE_BYTES];
	struct span file = stopped_call_file(tid, call, name);
	switch (call->number) {
	case SYS_epoll_pwait:
#ifdef SYS_epoll_pwait2
	case SYS_epoll_pwait2:
#endif
		return span_is(file, "anon_inode:[eventpoll]");
	case SYS_read:
	case SYS_readv:
	case SYS_pread64:
	case SYS_write:
	case SYS_writev:
	case SYS_accept:
	case SYS_accept4:
	case SYS_connect:
	case SYS_recvfrom:
	case SYS_recvmsg:
	case SYS_recvmmsg:
	case SYS_sendto:
	case SYS_sendmsg:
	case SYS_sendmmsg:
		return call->result == -EINTR ? span_starts(file, "socket:") : file.len > 0;
	default:
		return false;
	}
}

bool stopped_call_read(pid_t tid, struct stopped_call *call)
{
	struct user_regs_struct now;
	if (!transfer(PTRACE_GETREGSET, tid, NT_PRSTATUS, &now, sizeof now))
		return false;
	/* The instruction before, and the next, at which a call that restarts has been put. */
	uint64_t code = ptrace(PTRACE_PEEKTEXT, tid, (void *)(now.pc - INSTRUCTION_SIZE), NULL);
	*call = (struct stopped_call){NUMBER_UNKNOWN};
	if ((uint32_t)code != SVC)
		return code >> 32 == SVC;
	*call = (struct stopped_call){(int)now.regs[8],
				      false,
				      {0, now.regs[1], now.regs[2], now.regs[3]},
				      (long)now.regs[0]};
	bool may_be_broken = call->result == -EINTR ||
			     (call->result > 0 && (uint64_t)call->result < call->arguments[2]);
	if (!may_be_broken || !recover_first_argument(tid, (int)call->number, call->arguments) ||
	    !is_credible(tid, call))
		call->number = NUMBER_UNKNOWN;
	return true;
}

static uint64_t signal_set(struct span status, const char *key)
{
	uint64_t set = 0;
	span_hex_to_u64(procfs_field(status, key), &set);
	return set;
}

static bool handler_will_run(pid_t tid)
{
	struct buffer text = {0};
	bool known = procfs_read(&text, "/proc/%d/status", tid);
	struct span status = buffer_span(&text);
	uint64_t due = (signal_set(status, "SigPnd") | signal_set(status, "ShdPnd")) &
		       ~signal_set(status, "SigBlk");
	siginfo_t stop;
	known = known && ptrace(PTRACE_GETSIGINFO, tid, NULL, &stop) == 0;
	if (known && stop.si_code >> 8 != PTRACE_EVENT_STOP)
		due |= UINT64_C(1) << (stop.si_signo - 1);
	due &= signal_set(status, "SigCgt");
	buffer_release(&text);
	return due || !known;
}

void stopped_call_restart(pid_t tid, const struct stopped_call *call, enum call_restart when)
{
	struct user_regs_struct now;
	if ((when == RESTART_UNLESS_HANDLED && handler_will_run(tid)) ||
	    !transfer(PTRACE_GETREGSET, tid, NT_PRSTATUS, &now, sizeof now))
		return;
	now.pc -= INSTRUCTION_SIZE;
	now.regs[0] = call->arguments[0];
	transfer(PTRACE_SETREGSET, tid, NT_PRSTATUS, &now, sizeof now);
}

#else

const char *const stopped_call_exceptions = "epoll_wait() and a few other calls";

bool stopped_call_read(pid_t tid, struct stopped_call *call)
{
	(void)tid, (void)call;
	return false;
}

void stopped_call_restart(pid_t tid, const struct stopped_call *call, enum call_restart when)
{
	(void)tid, (void)call, (void)when;
}

#endif
