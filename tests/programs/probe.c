/* probe WHAT: exits with 0 if the kernel allows this user one of these, and with 1 if not.
 *
 *	events   perf events for its own user code
 *	kernel   perf events that include the kernel
 *	sibling  ptrace of a process that is not its descendant
 */
#include <linux/perf_event.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static bool opens_an_event(bool with_kernel)
{
	struct perf_event_attr attr = {
		.size = PERF_ATTR_SIZE_VER0,
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.exclude_kernel = !with_kernel,
		.exclude_hv = 1,
	};
	return syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0) >= 0;
}

static bool traces_a_sibling(void)
{
	pid_t traced = fork();
	if (traced == 0)
		_exit(pause());
	if (traced < 0)
		return false;
	pid_t tracer = fork();
	if (tracer == 0)
		_exit(ptrace(PTRACE_SEIZE, traced, NULL, NULL) != 0);
	int status = 1;
	waitpid(tracer, &status, 0);
	kill(traced, SIGKILL);
	return status == 0;
}

int main(int argc, char **argv)
{
	if (argc != 2)
		return 2;
	if (strcmp(argv[1], "sibling") == 0)
		return !traces_a_sibling();
	return !opens_an_event(strcmp(argv[1], "kernel") == 0);
}
