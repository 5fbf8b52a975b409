/* traced MODE COUNT [ARGUMENT]: does what being traced can spoil, and prints how often it went
 * wrong. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

static char bytes[4 << 20];
static int ends[2];

/* Many arguments make an exec spend long in the kernel before it settles the privileges. */
static bool start_privileged(char *program)
{
	static char *arguments[4000];
	pid_t child = fork();
	if (child == 0) {
		arguments[0] = program;
		arguments[1] = "privileged";
		for (size_t i = 2; i < sizeof arguments / sizeof *arguments - 1; i++)
			arguments[i] = "filler";
		execve(program, arguments, (char *[]){"KEPT=1", NULL});
		_exit(1);
	}
	int status;
	return waitpid(child, &status, 0) == child && status == 0;
}

static bool attach_and_detach(pid_t pid)
{
	usleep(1300);
	return ptrace(PTRACE_SEIZE, pid, NULL, NULL) == 0 &&
	       ptrace(PTRACE_INTERRUPT, pid, NULL, NULL) == 0 && waitpid(pid, NULL, 0) == pid &&
	       ptrace(PTRACE_DETACH, pid, NULL, NULL) == 0;
}

static void *drain(void *unused)
{
	static char some[65536];
	while (read(ends[0], some, sizeof some) > 0)
		continue;
	return unused;
}

static bool send_all(const char *call)
{
	if (!ends[1]) {
		socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
		pthread_create(&(pthread_t){0}, NULL, drain, NULL);
	}
	struct iovec halves[] = {{bytes, sizeof bytes / 2}, {bytes, sizeof bytes / 2}};
	struct msghdr message = {.msg_iov = halves, .msg_iovlen = 2};
	ssize_t sent =
		strcmp(call, "writev") ? sendmsg(ends[1], &message, 0) : writev(ends[1], halves, 2);
	return sent == sizeof bytes;
}

int main(int argc, char **argv)
{
	if (argc > 1 && strcmp(argv[1], "privileged") == 0)
		return argc != 3999 || !getenv("KEPT") ||
		       (geteuid() == getuid() && getegid() == getgid());
	if (argc < 4)
		return 2;
	bool attaches = strcmp(argv[1], "attach") == 0;
	/* A real debugger takes a while to start, too. */
	if (attaches)
		usleep(300000);
	long failures = 0;
	for (long left = strtol(argv[2], NULL, 10); left > 0; left--)
		failures += attaches ? !attach_and_detach((pid_t)strtol(argv[3], NULL, 10))
			    : strcmp(argv[1], "exec") == 0 ? !start_privileged(argv[3])
							   : !send_all(argv[3]);
	printf("%ld went wrong\n", failures);
	return 0;
}
