/* The control thread. It starts or finds the target, and then only waits: for signals, the deadline
 * and the target's exit. A session's thread unwinds, and the keeper's names and writes. */
#include "record/record.h"

#include "core/base/diag.h"
#include "core/base/self.h"
#include "core/base/text.h"
#include "record/perf_command.h"
#include "record/process/launch.h"
#include "record/process/procfs.h"
#include "record/session/session.h"
#include "record/session/signals.h"
#include "record/sinks/runs.h"
#include "symbols/search/debuginfod.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/utsname.h>
#include <unistd.h>

/* How often we look whether the target is still there, and redraw the status. */
#define LOOK_NS 50000000u
/* How long a command that was told to end is waited for, before the output is written anyway. */
#define PARTING_NS 3000000000u

struct run {
	const struct record_options *options;
	struct session session;
	struct launch launch;
	struct pid_list alive; /* of those attached to */

	struct keeper *keeper;

	struct signals signals;
	int wake_fd; /* written to by the session and the keeper when they are done */
	/* What ended the recording, if the target did not. */
	struct signalfd_siginfo signal;
	bool time_is_up;
	bool is_hurried; /* by a signal after that */
};

static bool add_process(struct run *run, pid_t id, struct buffer *description, struct error *err)
{
	struct buffer text = {0};
	bool found = procfs_read(&text, "/proc/%d/status", id);
	int failure = errno;
	/* The id of a thread stands for its process. */
	pid_t pid = (pid_t)procfs_field_number(buffer_span(&text), "Tgid");
	if (found && !pid_list_has(&run->alive, pid)) {
		ARRAY_PUSH(&run->alive, pid);
		ARRAY_PUSH(&run->session.context.pids, pid);
		buffer_printf(description, "%s%.*s (pid %d)", description->len ? ", " : "",
			      SPAN_ARG(procfs_field(buffer_span(&text), "Name")), pid);
	}
	buffer_release(&text);
	if (!found && failure != ENOENT && failure != ESRCH)
		return error_set_errno(err, failure, "cannot look at process %d", id);
	if (!found)
		return error_set(err, "there is no process %d", id);
	if (pid == getpid())
		return error_set(err, "process %d is this recorder itself", id);
	return procfs_is_alive(pid) || error_set(err, "process %d has already exited", id);
}

static bool fork_command(struct run *run, struct buffer *description, struct error *err)
{
	struct source_context *context = &run->session.context;
	struct launch_request request = {run->options->command, context->environment,
					 run->options->stdout_to_stderr, &run->signals.old_mask};
	if (!launch_fork(&run->launch, &request, err))
		return false;
	ARRAY_PUSH(&context->pids, run->launch.pid);
	context->launched = true;
	text_add_command(description, run->options->command);
	return true;
}

static void describe_descendants(const struct source_context *context, struct buffer *description)
{
	struct pid_list found = {0};
	source_descendants(context, &found);
	if (found.count)
		buffer_printf(description, " with %zu child process%s", found.count,
			      found.count == 1 ? "" : "es");
	free(found.items);
}

static void describe_machine(const struct record_options *options, struct buffer *description)
{
	if (options->cgroup)
		buffer_printf(description, "cgroup %s%s", options->cgroup,
			      options->cpus ? " on " : "");
	if (options->cpus)
		buffer_printf(description, "CPU %s", options->cpus);
	if (options->cgroup || options->cpus)
		return;
	struct utsname here;
	buffer_printf(description, "all of %s", uname(&here) == 0 ? here.nodename : "the machine");
}

static bool find_target(struct run *run, struct error *err)
{
	const struct pid_list *pids = &run->options->pids;
	char *const *command = run->options->command;
	struct buffer description = {0};
	bool has_command = !pids->count && command && command[0];
	if (record_is_of_machine(run->options)) {
		describe_machine(run->options, &description);
		buffer_add_string(&description, has_command ? ", during " : "");
	}
	bool ok = !has_command || fork_command(run, &description, err);
	for (size_t i = 0; ok && i < pids->count; i++)
		ok = add_process(run, pids->items[i], &description, err);
	if (ok && pids->count)
		describe_descendants(&run->session.context, &description);
	struct recording *recording = run->session.context.recording;
	recording->command = recording_keep(recording, buffer_span(&description));
	buffer_release(&description);
	return ok;
}

static bool target_is_gone(struct run *run)
{
	if (run->launch.pid)
		return launch_has_exited(&run->launch);
	while (run->alive.count && !procfs_is_alive(run->alive.items[run->alive.count - 1]))
		run->alive.count--;
	return !run->alive.count && run->options->pids.count;
}

/* Returns early for a signal, for a thread that is done and, if `for_exit`, the command's exit. */
static void pause_for(struct run *run, uint64_t length_ns, bool for_exit)
{
	struct pollfd fds[] = {{run->signals.fd, POLLIN, 0},
			       {run->wake_fd, POLLIN, 0},
			       {run->launch.pid && for_exit ? run->launch.exit_fd : -1, POLLIN, 0}};
	struct timespec length = source_timespec(length_ns < LOOK_NS ? length_ns : LOOK_NS);
	ppoll(fds, COUNT_OF(fds), &length, NULL);
	if (fds[1].revents)
		eventfd_read(run->wake_fd, &(eventfd_t){0});
}

static void show_status(struct run *run, uint64_t now_ns)
{
	const struct session *session = &run->session;
	uint64_t start_ns = session->context.start_ns, lost_count = session->lost_count;
	if (now_ns < start_ns) {
		record_tell(run->options, NEWS_STATUS, "recording starts in %.1f s",
			    (double)(start_ns - now_ns) / 1e9);
		return;
	}
	struct buffer line = {0};
	buffer_printf(&line, "recording: %.1f s, ", (double)(now_ns - start_ns) / 1e9);
	weight_describe(&line, (double)session->sample_count, UNIT_SAMPLES, NULL);
	if (lost_count)
		buffer_printf(&line, ", %llu lost", (unsigned long long)lost_count);
	record_tell(run->options, NEWS_STATUS, "%s (Ctrl-C ends it)", buffer_string(&line));
	buffer_release(&line);
}

/* True for a signal that ends the recording. */
static bool take_signals(struct run *run)
{
	struct signalfd_siginfo signal;
	while (signals_take(&run->signals, &signal)) {
		if (signal.ssi_signo != SIGUSR1) {
			run->signal = signal;
			return true;
		}
		session_request_snapshot(&run->session);
	}
	return false;
}

/* Returns the time at which the recording ended. */
static uint64_t wait_until_over(struct run *run)
{
	uint64_t deadline_ns = run->session.deadline_ns;
	for (uint64_t now_ns = self_now_ns();;) {
		if (!run->session.is_done)
			show_status(run, now_ns);
		if (now_ns < deadline_ns)
			pause_for(run, deadline_ns - now_ns, true);
		now_ns = self_now_ns();
		/* Sources must see the signal at every moment: first pending, and then as taken. */
		struct source_context *context = &run->session.context;
		context->interrupted = source_is_interrupted(context);
		if (take_signals(run))
			context->interrupted = true;
		/* A command is not ended because its recording has broken down. */
		if (context->interrupted || target_is_gone(run) ||
		    (run->session.is_done && !run->launch.pid))
			return now_ns < deadline_ns ? now_ns : deadline_ns;
		if ((run->time_is_up = now_ns >= deadline_ns))
			return deadline_ns;
	}
}

/* Once the recording is over, a signal asks for the result without further downloads. */
static void pause_at_the_end(struct run *run, const char *status, bool for_exit)
{
	record_tell(run->options, NEWS_STATUS, "%s", status);
	pause_for(run, LOOK_NS, for_exit);
	for (struct signalfd_siginfo signal; signals_take(&run->signals, &signal);)
		run->is_hurried |= signal.ssi_signo != SIGUSR1;
	if (run->is_hurried)
		debuginfod_cancel();
}

/* Ctrl-C on a terminal has reached the command too. Any other reason to stop is passed on. Returns
 * the status to exit with. */
static int end_command(struct run *run)
{
	struct launch *launch = &run->launch;
	bool we_end_it = run->time_is_up || run->signal.ssi_signo == SIGXCPU;
	int signal = we_end_it ? SIGTERM : (int)run->signal.ssi_signo;
	bool has_it = (signal == SIGINT || signal == SIGQUIT) &&
		      run->signal.ssi_code == SI_KERNEL && getpgid(launch->pid) == getpgrp();
	if (signal && !has_it && !launch_has_exited(launch))
		kill(launch->pid, signal);
	uint64_t deadline_ns = self_now_ns() + PARTING_NS;
	while (!launch_has_exited(launch) && self_now_ns() < deadline_ns)
		pause_at_the_end(run, "waiting for the command to end", true);

	struct buffer warning = {0};
	int status = launch_report(launch, signal, run->time_is_up, &warning);
	if (warning.len)
		record_tell(run->options, NEWS_WARNING, "%s", buffer_string(&warning));
	buffer_release(&warning);
	return status;
}

static void announce(const struct run *run, const char *target)
{
	const struct record_options *options = run->options;
	if (!run->launch.pid && !options->duration_ns)
		record_tell(options, NEWS_INFO, "recording %s until %syou press Ctrl-C", target,
			    options->pids.count ? "it exits or " : "");
	if (options->heap)
		record_tell(options, NEWS_INFO,
			    "recording allocations; `kill -USR1 %d` writes a snapshot", getpid());
	else if (options->last_ns)
		record_tell(options, NEWS_INFO, "`kill -USR1 %d` writes the latest samples",
			    getpid());
}

static struct recording *record_target(struct run *run, int *failure_status, struct error *err)
{
	struct session *session = &run->session;
	if (!session_open(session, run->options, 0, err) || !find_target(run, err) ||
	    !session_attach(session, err) || !keeper_start(run->keeper, run->wake_fd, err))
		return NULL;
	int status = run->launch.pid ? launch_release(&run->launch, err) : EXIT_OK;
	if (status != EXIT_OK) {
		*failure_status = status;
		return NULL;
	}
	announce(run, session->context.recording->command);
	if (!session_start(session, run->keeper, run->wake_fd, err))
		return NULL;

	session_stop(session, wait_until_over(run));
	while (!session->is_done)
		pause_at_the_end(run, "unwinding the last samples", false);
	if (!session_join(session, err))
		return NULL;
	if (run->launch.pid)
		status = end_command(run);
	while (!keeper_is_done(run->keeper))
		pause_at_the_end(run, "looking up the names of functions", false);
	record_tell(run->options, NEWS_STATUS, "%s", "");

	struct recording *recording = keeper_result(run->keeper);
	recording->exit_status = status;
	recording->has_failed |= session->context.has_broken_down;
	return recording;
}

static struct recording *record_with_perf(struct run *run, int *failure_status, struct error *err)
{
	struct recording *recording =
		perf_command_run(run->options, &run->signals.old_mask, failure_status, err);
	if (recording)
		keeper_save(run->keeper, recording);
	return recording;
}

static void end_run(struct run *run)
{
	keeper_free(run->keeper);
	session_close(&run->session);
	launch_close(&run->launch);
	free(run->alive.items);
}

static struct recording *record_repeatedly(struct run *all, int *failure_status, struct error *err)
{
	struct runs runs;
	if (!runs_init(&runs, all->options, all->keeper, err))
		return NULL;
	bool has_broken_down = false;
	for (bool goes_on = true; goes_on;) {
		struct run run = {.options = &runs.options,
				  .keeper = keeper_new(&runs.options, err),
				  .signals = all->signals,
				  .wake_fd = all->wake_fd};
		struct recording *recording = record_target(&run, failure_status, err);
		end_run(&run);
		has_broken_down = !recording;
		goes_on = recording && runs_add(&runs, recording, run.signal.ssi_signo) &&
			  !run.is_hurried;
	}
	struct recording *sum = runs_finish(&runs);
	if (sum && has_broken_down) {
		record_tell(all->options, NEWS_ERROR, "%s", err->message);
		sum->has_failed = true;
	}
	return sum;
}

struct recording *record_run(const struct record_options *options, int *failure_status,
			     struct error *err)
{
	struct run run = {.options = options, .keeper = keeper_new(options, err)};
	*failure_status = EXIT_FAILED;
	if (!run.keeper)
		return NULL;
	struct recording *recording = NULL;
	run.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (!signals_catch(&run.signals) || run.wake_fd < 0)
		error_format(err, errno, "cannot start to record");
	else if (options->repeat > 1)
		recording = record_repeatedly(&run, failure_status, err);
	else
		recording = (options->perf_command ? record_with_perf
						   : record_target)(&run, failure_status, err);
	end_run(&run);
	signals_restore(&run.signals);
	if (run.wake_fd >= 0)
		close(run.wake_fd);
	return recording;
}

int record_exit_status(const struct recording *recording)
{
	int status = recording->options->ignore_status ? EXIT_OK : recording->exit_status;
	return status == EXIT_OK && recording->has_failed ? EXIT_FAILED : status;
}
