/* sandbox CALLS COMMAND...: runs a command under a seccomp filter that, like Docker's, answers some
 * system calls with EPERM. CALLS names them: perf_event_open, ptrace, process_vm_readv, pidfd_open,
 * timer_create.
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DENY(call)                                                                            \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, strstr(argv[1], #call) ? SYS_##call : ~0u, 0, 1), \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		DENY(perf_event_open),
		DENY(ptrace),
		DENY(process_vm_readv),
		DENY(pidfd_open),
		DENY(timer_create),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = {sizeof rules / sizeof rules[0], rules};
	/* Only root may set a filter and leave set-user-ID working. */
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0 ||
	    (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
	     prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0))
		execvp(argv[2], argv + 2);
	perror("sandbox");
	return 126;
}
