/* Preloaded into the recorder: kills it just before the Nth thing that it does to another process,
 * where N is DIE_AT_STEP. With DIE_SIGNAL it sends itself that signal instead. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PTRACE_CONT 7
#define PTRACE_DETACH 17
#define PTRACE_SYSCALL 24
#define PTRACE_SETREGSET 0x4205
#define PTRACE_SETSIGMASK 0x420b

static void step(void)
{
	static _Atomic long count;
	const char *last = getenv("DIE_AT_STEP"), *signal = getenv("DIE_SIGNAL");
	if (last && ++count == strtol(last, NULL, 10))
		kill(getpid(), signal ? (int)strtol(signal, NULL, 10) : SIGKILL);
}

/* The first three requests read a word, which the C library returns. */
long ptrace(int request, pid_t pid, void *address, void *data)
{
	long word;
	if (request == PTRACE_CONT || request == PTRACE_DETACH || request == PTRACE_SYSCALL ||
	    request == PTRACE_SETREGSET || request == PTRACE_SETSIGMASK)
		step();
	if (request < 1 || request > 3)
		return syscall(SYS_ptrace, request, pid, address, data);
	return syscall(SYS_ptrace, request, pid, address, &word) < 0 ? -1 : word;
}

ssize_t pwrite64(int fd, const void *buf, size_t n, off64_t offset)
{
	step();
	return syscall(SYS_pwrite64, fd, buf, n, offset);
}
