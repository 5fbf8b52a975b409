/* Runs the user's command in two steps, so that it can be watched from its first instruction:
 * launch_fork(), attach to `pid`, launch_release(), ... launch_has_exited(), launch_close(). */
#pragma once

#include "core/base/buffer.h"
#include "core/options/options.h"

#include <signal.h>

struct launch_request {
	char **command;			/* ends with NULL */
	struct string_list environment; /* "NAME=VALUE" settings to add */
	bool stdout_to_stderr;
	const sigset_t *signal_mask; /* for the command; NULL for ours */
};

/* All zeros is "nothing launched". */
struct launch {
	pid_t pid;
	int exit_fd; /* readable once the command has exited; -1 where the kernel offers none */
	/* Set by launch_has_exited(): the signal that ended it, and the status as a shell gives it.
	 */
	int signal, exit_status;

	/* Private. */
	const char *program;
	int gate_fd;
	bool exited;
};

/* The child waits, and goes away quietly if we do. */
bool launch_fork(struct launch *launch, const struct launch_request *request, struct error *err);
/* Returns 0 once the command is running, else EXIT_NOT_FOUND, EXIT_CANNOT_RUN or EXIT_FAILED. */
int launch_release(struct launch *launch, struct error *err);
/* Does not wait, and leaves alone the stops that a tracing thread is waiting for. */
bool launch_has_exited(struct launch *launch);
/* Appends a warning if the command failed or is still running, and gives the status for us to exit
 * with. `signal` is what it was stopped with, or 0. A SIGTERM because `time_is_up` is no failure.
 */
int launch_report(struct launch *launch, int signal, bool time_is_up, struct buffer *warning);
/* A command that is still running is left to run. */
void launch_close(struct launch *launch);
