#include "record/process/launch.h"

#include "core/base/diag.h"
#include "core/base/portable.h"
#include "core/base/span.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Our environment with the settings added. The caller frees the array but not its strings. */
static char **merge_environment(const struct string_list *settings)
{
	ARRAY(char *) merged = {0};
	for (char **entry = environ; *entry; entry++) {
		bool replaced = false;
		for (size_t i = 0; i < settings->count; i++)
			replaced |= !strncmp(*entry, settings->items[i],
					     strcspn(settings->items[i], "=") + 1);
		if (!replaced)
			ARRAY_PUSH(&merged, *entry);
	}
	for (size_t i = 0; i < settings->count; i++)
		ARRAY_PUSH(&merged, (char *)settings->items[i]);
	ARRAY_PUSH(&merged, NULL);
	return merged.items;
}

/* The gate closes by itself on exec, and otherwise carries errno back. */
static _Noreturn void run_child(const struct launch_request *request, char **environment,
				int gate_fd, void (*child_signal)(int))
{
	char go;
	if (read(gate_fd, &go, 1) != 1)
		_exit(EXIT_FAILED);
	signal(SIGCHLD, child_signal);
	if (request->signal_mask)
		sigprocmask(SIG_SETMASK, request->signal_mask, NULL);
	if (request->stdout_to_stderr)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	execvpe(request->command[0], request->command, environment);
	int failure = errno;
	send(gate_fd, &failure, sizeof failure, MSG_NOSIGNAL);
	_exit(EXIT_CANNOT_RUN);
}

static int open_exit_fd(pid_t pid)
{
#ifdef SYS_pidfd_open
	return (int)syscall(SYS_pidfd_open, pid, 0);
#else
	(void)pid;
	return -1;
#endif
}

bool launch_fork(struct launch *launch, const struct launch_request *request, struct error *err)
{
	int gate[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) != 0)
		return error_set_errno(err, errno, "cannot start %s", request->command[0]);
	/* While SIGCHLD is ignored, a child's status is thrown away. */
	void (*child_signal)(int) = signal(SIGCHLD, SIG_DFL);
	if (child_signal != SIG_IGN)
		child_signal = SIG_DFL;
	char **environment = merge_environment(&request->environment);
	pid_t pid = fork();
	if (pid == 0) {
		close(gate[0]);
		run_child(request, environment, gate[1], child_signal);
	}
	int failure = errno;
	free(environment);
	close(gate[1]);
	if (pid < 0) {
		close(gate[0]);
		return error_set_errno(err, failure, "cannot start %s", request->command[0]);
	}
	*launch = (struct launch){.pid = pid,
				  .exit_fd = open_exit_fd(pid),
				  .program = request->command[0],
				  .gate_fd = gate[0]};
	return true;
}

static void explain_failure(const char *program, int failure, struct error *err)
{
	bool searched = !strchr(program, '/'), exists = access(program, F_OK) == 0;
	/* A folder on PATH that we may not search turns ENOENT into EACCES. */
	bool missing = failure == ENOENT || (failure == EACCES && searched);
	if (missing && !exists && strpbrk(program, " ="))
		error_format(err, 0,
			     "cannot run %s: no such program. No shell reads the command: give its "
			     "words apart, set variables with `env NAME=VALUE`, or use `sh -c`",
			     program);
	else if (missing && searched && exists)
		error_format(err, 0, "cannot run %s: it is not on PATH; did you mean ./%s?",
			     program, program);
	else if (failure == ENOENT && searched)
		error_format(err, 0, "cannot run %s: command not found", program);
	else if (failure == ENOENT && exists)
		error_format(err, 0, "cannot run %s: its interpreter or dynamic loader is missing",
			     program);
	else
		error_format(err, failure, "cannot run %s", program);
}

int launch_release(struct launch *launch, struct error *err)
{
	if (send(launch->gate_fd, "", 1, MSG_NOSIGNAL) != 1) {
		error_format(err, 0, "%s was killed before it could start", launch->program);
		return EXIT_FAILED;
	}
	int failure;
	if (TEMP_FAILURE_RETRY(read(launch->gate_fd, &failure, sizeof failure)) == sizeof failure) {
		explain_failure(launch->program, failure, err);
		return failure == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	}
	close(launch->gate_fd);
	launch->gate_fd = -1;
	return EXIT_OK;
}

bool launch_has_exited(struct launch *launch)
{
	siginfo_t info = {0};
	if (launch->exited ||
	    waitid(P_PID, (id_t)launch->pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
	    !info.si_pid || info.si_code == CLD_TRAPPED || info.si_code == CLD_STOPPED)
		return launch->exited;
	launch->signal = info.si_code == CLD_EXITED ? 0 : info.si_status;
	launch->exit_status = launch->signal ? 128 + launch->signal : info.si_status;
	return launch->exited = true;
}

int launch_report(struct launch *launch, int signal, bool time_is_up, struct buffer *warning)
{
	if (!launch_has_exited(launch)) {
		buffer_printf(warning,
			      "%s did not end on the signal, and is still running as process %d",
			      launch->program, launch->pid);
		return time_is_up ? EXIT_OK : 128 + signal;
	}
	if (time_is_up && launch->exit_status == 128 + SIGTERM)
		return EXIT_OK;
	if (launch->signal && launch->signal != signal)
		buffer_printf(warning, "%s was ended by signal %d (%s)", launch->program,
			      launch->signal, strsignal(launch->signal));
	else if (launch->exit_status && !signal)
		buffer_printf(warning, "%s exited with status %d", launch->program,
			      launch->exit_status);
	return launch->exit_status;
}

void launch_close(struct launch *launch)
{
	if (!launch->pid)
		return;
	bool never_ran = launch->gate_fd >= 0;
	if (never_ran) {
		close(launch->gate_fd);
		kill(launch->pid, SIGKILL);
	}
	waitpid(launch->pid, NULL, never_ran ? 0 : WNOHANG);
	if (launch->exit_fd >= 0)
		close(launch->exit_fd);
	launch->pid = 0;
}
