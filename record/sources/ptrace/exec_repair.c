#include "record/sources/ptrace/exec_repair.h"

#include "record/process/procfs.h"
#include "record/sources/thread_capture.h"

#include <elf.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/xattr.h>
#include <unistd.h>

static bool could_gain_privileges(pid_t pid)
{
	struct buffer text = {0};
	bool found = procfs_read(&text, "/proc/%d/status", pid);
	struct span status = buffer_span(&text), ids = procfs_field(status, "Uid");
	struct span real = span_cut_word(&ids), effective = span_cut_word(&ids);
	bool could = found && span_equal(real, effective) && !span_is(real, "0") &&
		     !procfs_field_number(status, "NoNewPrivs");
	buffer_release(&text);
	return could;
}

static uint64_t address_of_path(pid_t pid)
{
	struct buffer vector = {0};
	procfs_read(&vector, "/proc/%d/auxv", pid);
	uint64_t entry[2], found = 0;
	for (size_t at = 0; at + sizeof entry <= vector.len; at += sizeof entry) {
		memcpy(entry, buffer_span(&vector).ptr + at, sizeof entry);
		if (entry[0] == AT_EXECFN)
			found = entry[1];
	}
	buffer_release(&vector);
	return found;
}

static bool leads_to(pid_t pid, uint64_t path_addr, const struct stat *program)
{
	char path[PATH_MAX] = "", seen_from_here[PATH_MAX + 32];
	thread_capture_read(pid, path_addr, path, sizeof path - 1);
	snprintf(seen_from_here, sizeof seen_from_here, "/proc/%d/%s/%s", pid,
		 path[0] == '/' ? "root" : "cwd", path);
	struct stat found;
	return stat(seen_from_here, &found) == 0 && found.st_dev == program->st_dev &&
	       found.st_ino == program->st_ino;
}

enum exec_fate exec_repair_examine(pid_t pid, uint64_t sp, struct exec_call *call)
{
	/* A tracer that may trace anybody changes nothing. */
	if (geteuid() == 0 || !could_gain_privileges(pid))
		return EXEC_UNHARMED;
	char link[64];
	snprintf(link, sizeof link, "/proc/%d/exe", pid);
	struct stat program;
	if (stat(link, &program) != 0)
		return errno == EACCES ? EXEC_BEYOND_REPAIR : EXEC_UNHARMED;
	if (!(program.st_mode & (S_ISUID | S_ISGID)) &&
	    getxattr(link, "security.capability", NULL, 0) <= 0)
		return EXEC_UNHARMED;

	/* The stack has the count, the arguments, a null pointer and the environment. */
	uint64_t count;
	if (!sp || thread_capture_read(pid, sp, &count, sizeof count) != sizeof count)
		return EXEC_BEYOND_REPAIR;
	*call = (struct exec_call){address_of_path(pid), sp + sizeof count,
				   sp + (count + 2) * sizeof count};
	return leads_to(pid, call->path, &program) ? EXEC_TO_REDO : EXEC_BEYOND_REPAIR;
}

bool exec_repair_redo(pid_t pid, const struct exec_call *call)
{
#if defined(__x86_64__) || defined(__aarch64__)
	struct user_regs_struct registers;
	struct iovec all = {&registers, sizeof registers};
	if (ptrace(PTRACE_GETREGSET, pid, (void *)NT_PRSTATUS, &all) != 0)
		return false;
#if defined(__x86_64__)
	registers.orig_rax = SYS_execve;
	registers.rdi = call->path;
	registers.rsi = call->arguments;
	registers.rdx = call->environment;
#else
	int number = SYS_execve;
	if (ptrace(PTRACE_SETREGSET, pid, (void *)NT_ARM_SYSTEM_CALL,
		   &(struct iovec){&number, sizeof number}) != 0)
		return false;
	registers.regs[0] = call->path;
	registers.regs[1] = call->arguments;
	registers.regs[2] = call->environment;
	registers.regs[8] = SYS_execve;
#endif
	return ptrace(PTRACE_SETREGSET, pid, (void *)NT_PRSTATUS, &all) == 0;
#else
	(void)pid;
	(void)call;
	return false;
#endif
}
