#include "record/sources/ptrace/tracer.h"

#include "record/process/procfs.h"
#include "record/sources/thread_capture.h"

#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define OUR_STOP (PTRACE_EVENT_STOP << 8 | SIGTRAP)
#define EXEC_STOP (PTRACE_EVENT_EXEC << 8 | SIGTRAP)
#define CALL_STOP (SIGTRAP | 0x80)

static pid_t tracer_of(pid_t tid)
{
	struct buffer status = {0};
	procfs_read(&status, "/proc/%d/status", tid);
	pid_t tracer = (pid_t)procfs_field_number(buffer_span(&status), "TracerPid");
	buffer_release(&status);
	return tracer;
}

bool tracer_allowed(pid_t pid, struct error *why_not)
{
	/* There is no process 0, so any other answer comes from a filter. */
	if (ptrace(PTRACE_SEIZE, 0, NULL, NULL) != 0 && errno != ESRCH)
		return error_set(why_not, "ptrace is denied by a seccomp filter. In Docker, add "
					  "`--cap-add SYS_PTRACE`.");
	if (!thread_capture_allowed(pid, why_not))
		return false;
	pid_t tracer = tracer_of(pid);
	return !tracer || error_set(why_not,
				    "Process %d is already traced by process %d, such as a "
				    "debugger. Detach that first.",
				    pid, tracer);
}

int tracer_hold(struct hold *hold)
{
	if (ptrace(PTRACE_SEIZE, hold->tid, NULL,
		   (void *)(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC)) != 0)
		return errno;
	/* It fails only if the thread has just become the leader, by an exec. */
	if (ptrace(PTRACE_INTERRUPT, hold->tid, NULL, NULL) != 0) {
		hold->tid = hold->pid;
		ptrace(PTRACE_INTERRUPT, hold->tid, NULL, NULL);
	}
	return 0;
}

/* Leaves the news where it is. A signal that has not been taken is still delivered if we die. */
static bool peek(pid_t tid, int flags, siginfo_t *info)
{
	info->si_pid = 0;
	return waitid(P_PID, (id_t)tid, info,
		      WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL | flags) == 0;
}

static bool is_death(const siginfo_t *info)
{
	return info->si_pid && info->si_code != CLD_TRAPPED && info->si_code != CLD_STOPPED;
}

void tracer_collect_if_dead(const struct hold *hold)
{
	siginfo_t info;
	if (!(hold->is_our_child && hold->tid == hold->pid) && peek(hold->tid, 0, &info) &&
	    is_death(&info))
		waitpid(hold->tid, NULL, WNOHANG | __WALL);
}

static void examine_exec(struct hold *hold)
{
	/* A thread that has changed its id obeys only once this news has been taken. */
	siginfo_t info;
	waitid(P_PID, (id_t)hold->tid, &info, WSTOPPED | WNOHANG | __WALL);
	struct registers registers;
	uint64_t sp = tracer_registers(hold, &registers) ? registers.value[arch_native()->sp] : 0;
	hold->call = CALL_UNHARMED;
	hold->exec = exec_repair_examine(hold->tid, sp, &hold->exec_call);
}

/* The first stop in a call is on the way out of the exec, and the second into the next call. */
static bool escort_exec(struct hold *hold)
{
	if (hold->escort_stops < 2) {
		ptrace(PTRACE_SYSCALL, hold->tid, NULL, (void *)(intptr_t)hold->signal);
		return false;
	}
	if (!exec_repair_redo(hold->tid, &hold->exec_call))
		hold->exec = EXEC_BEYOND_REPAIR;
	return true;
}

enum hold_state tracer_poll(struct hold *hold)
{
	siginfo_t info;
	if (!peek(hold->tid, __WNOTHREAD, &info)) {
		/* A thread that calls exec goes on under the leader's id. */
		hold->tid = hold->pid;
		if (!peek(hold->tid, __WNOTHREAD, &info))
			return HOLD_GONE;
	}
	if (!info.si_pid)
		return HOLD_PENDING;
	if (is_death(&info)) {
		tracer_collect_if_dead(hold);
		return HOLD_GONE;
	}
	/* A signal of the program's own may have stopped it first, and must be handed back. */
	hold->signal = info.si_status >> 8 || info.si_status == CALL_STOP ? 0 : info.si_status;
	hold->is_our_stop = info.si_status == OUR_STOP || info.si_status == CALL_STOP;
	hold->escort_stops += hold->exec == EXEC_TO_REDO && info.si_status == CALL_STOP;
	if (hold->escort_stops || hold->exec == EXEC_TO_REDO)
		return tracer_release(hold) ? HOLD_GONE : HOLD_PENDING;
	if (info.si_status == EXEC_STOP)
		examine_exec(hold);
	else
		hold->call = call_repair(hold->tid);
	return HOLD_STOPPED;
}

bool tracer_registers(const struct hold *hold, struct registers *registers)
{
	uint64_t words[ARCH_MAX_PTRACE_WORDS];
	struct iovec into = {words, sizeof words};
	*registers = (struct registers){0};
	errno = 0;
	return arch_native() &&
	       ptrace(PTRACE_GETREGSET, hold->tid, (void *)NT_PRSTATUS, &into) == 0 &&
	       registers_from_ptrace(registers, arch_native(), words, into.iov_len);
}

uint64_t tracer_thread_pointer(const struct hold *hold)
{
	uint64_t runtime_addr = 0;
#if defined(__x86_64__)
	long word = ptrace(PTRACE_PEEKUSER, hold->tid, (void *)offsetof(struct user, regs.fs_base),
			   NULL);
	runtime_addr = word == -1 ? 0 : (uint64_t)word;
#elif defined(__aarch64__)
	ptrace(PTRACE_GETREGSET, hold->tid, (void *)NT_ARM_TLS,
	       &(struct iovec){&runtime_addr, sizeof runtime_addr});
#else
	(void)hold;
#endif
	return runtime_addr;
}

bool tracer_release(struct hold *hold)
{
	if (hold->exec == EXEC_TO_REDO && !escort_exec(hold))
		return false;
	/* A call that is redone is escorted into the kernel and out again. If we let go now, the
	 * next stop could have it redone once more, and so on for ever. */
	if (hold->call == CALL_REDONE && hold->is_our_stop && hold->escort_stops++ < 2) {
		ptrace(PTRACE_SYSCALL, hold->tid, NULL, NULL);
		return false;
	}
	return ptrace(PTRACE_DETACH, hold->tid, NULL, (void *)(intptr_t)hold->signal) == 0;
}
