/* Drives a session: starts or finds the target, and decides when the recording is over. */
#include "record/record.h"

#include "core/base/diag.h"
#include "core/base/self.h"
#include "core/base/text.h"
#include "record/perf_command.h"
#include "record/perfdata/perf_data.h"
#include "record/process/launch.h"
#include "record/process/procfs.h"
#include "record/session.h"

#include <errno.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define NS_PER_MS 1000000u
/* How long a command that was told to end is waited for, before the output is written anyway. */
#define PARTING_MS 3000

struct run {
	const struct record_options *options;
	struct session session;
	struct launch launch;
	struct pid_list alive; /* of those attached to */

	sigset_t old_mask;
	int signal_fd;
	/* What ended the recording, if the target did not. */
	struct signalfd_siginfo signal;
	bool time_is_up;

	unsigned snapshot_count;
	uint64_t last_snapshot_ns;
	bool snapshot_requested;
};

static bool takes_snapshots(const struct run *run)
{
	return run->options->heap && run->options->snapshots.write;
}

/* SIGCHLD is blocked as well, for a tracing thread to wait on. */
static bool catch_signals(struct run *run, struct error *err)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	if (takes_snapshots(run))
		sigaddset(&set, SIGUSR1);
	struct sigaction on_hangup;
	if (sigaction(SIGHUP, NULL, &on_hangup) == 0 && on_hangup.sa_handler != SIG_IGN)
		sigaddset(&set, SIGHUP);
	run->signal_fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	int failure = errno;
	sigaddset(&set, SIGCHLD);
	pthread_sigmask(SIG_BLOCK, &set, &run->old_mask);
	return run->signal_fd >= 0 || error_set_errno(err, failure, "cannot start to record");
}

/* True for a signal that ends the recording. */
static bool take_signal(struct run *run)
{
	struct signalfd_siginfo signal;
	while (read(run->signal_fd, &signal, sizeof signal) == sizeof signal) {
		if (signal.ssi_signo != SIGUSR1) {
			run->signal = signal;
			return true;
		}
		run->snapshot_requested = true;
	}
	return false;
}

static void restore_signals(struct run *run)
{
	if (run->signal_fd >= 0) {
		while (take_signal(run))
			continue;
		close(run->signal_fd);
	}
	pthread_sigmask(SIG_SETMASK, &run->old_mask, NULL);
}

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
					 run->options->stdout_to_stderr, &run->old_mask};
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

static bool find_target(struct run *run, struct error *err)
{
	const struct pid_list *pids = &run->options->pids;
	struct buffer description = {0};
	bool ok = pids->count || fork_command(run, &description, err);
	for (size_t i = 0; ok && i < pids->count; i++)
		ok = add_process(run, pids->items[i], &description, err);
	if (ok)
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
	return !run->alive.count;
}

/* Returns early for a signal or the command's exit. */
static void pause_for(struct run *run, uint64_t length_ns)
{
	struct pollfd fds[] = {{run->signal_fd, POLLIN, 0},
			       {run->launch.pid ? run->launch.exit_fd : -1, POLLIN, 0}};
	struct timespec length = source_timespec(length_ns);
	ppoll(fds, COUNT_OF(fds), &length, NULL);
}

static void show_status(struct run *run, uint64_t now_ns)
{
	const struct source_context *context = &run->session.context;
	if (now_ns < context->start_ns) {
		diag_status("recording starts in %.1f s",
			    (double)(context->start_ns - now_ns) / 1e9);
		return;
	}
	struct buffer line = {0};
	buffer_printf(&line, "recording: %.1f s, ", (double)(now_ns - context->start_ns) / 1e9);
	weight_describe(&line, (double)context->recording->sample_count, UNIT_SAMPLES, NULL);
	if (context->recording->lost_count)
		buffer_printf(&line, ", %llu lost",
			      (unsigned long long)context->recording->lost_count);
	diag_status("%s (Ctrl-C ends it)", buffer_string(&line));
	buffer_release(&line);
}

static char *numbered_path(const char *path, unsigned number)
{
	struct span name = span_base_name(span_of(path));
	size_t dot = span_find_last_char(name, '.');
	const char *extension = span_drop(name, dot ? dot : SPAN_NONE).ptr;
	return mem_format("%.*s.%03u%s", (int)(extension - path), path, number, extension);
}

/* A snapshot that fails does not end the recording. */
static void write_due_snapshot(struct run *run)
{
	const struct snapshot_sink *sink = &run->options->snapshots;
	uint64_t interval_ns = run->options->snapshot_interval_ns, now_ns = self_now_ns();
	if (!run->last_snapshot_ns)
		run->last_snapshot_ns = run->session.context.start_ns;
	bool due = interval_ns && now_ns > run->last_snapshot_ns &&
		   now_ns - run->last_snapshot_ns >= interval_ns;
	if (!due && !run->snapshot_requested)
		return;
	run->snapshot_requested = false;
	if (due)
		run->last_snapshot_ns = now_ns - (now_ns - run->last_snapshot_ns) % interval_ns;

	struct error err;
	struct recording *recording = session_snapshot(&run->session);
	char *path = numbered_path(sink->base_path, run->snapshot_count + 1);
	if (record_has_samples(recording, &err) &&
	    sink->write(sink->context, recording, path, &err)) {
		struct buffer amount = {0};
		weight_describe(&amount, (double)recording->total_weight, recording->unit, NULL);
		diag_info("wrote %s: %s", path, buffer_string(&amount));
		buffer_release(&amount);
		run->snapshot_count++;
	} else {
		diag_warn("no snapshot: %s", err.message);
	}
	free(path);
}

/* Returns the time at which the recording ended. */
static uint64_t record_until_over(struct run *run)
{
	uint64_t deadline_ns;
	if (!run->options->duration_ns ||
	    __builtin_add_overflow(run->session.context.start_ns, run->options->duration_ns,
				   &deadline_ns))
		deadline_ns = UINT64_MAX;
	for (;;) {
		session_collect(&run->session);
		uint64_t now_ns = self_now_ns(), length_ns = SOURCE_COLLECT_MS * NS_PER_MS;
		show_status(run, now_ns);
		if (now_ns < deadline_ns)
			pause_for(run, deadline_ns - now_ns < length_ns ? deadline_ns - now_ns
									: length_ns);
		now_ns = self_now_ns();
		run->session.context.interrupted = take_signal(run);
		if (run->session.context.interrupted || target_is_gone(run))
			return now_ns < deadline_ns ? now_ns : deadline_ns;
		if ((run->time_is_up = now_ns >= deadline_ns))
			return deadline_ns;
		if (takes_snapshots(run))
			write_due_snapshot(run);
	}
}

static void wait_for_command(struct run *run, unsigned length_ms)
{
	uint64_t deadline_ns = self_now_ns() + (uint64_t)length_ms * NS_PER_MS;
	while (!launch_has_exited(&run->launch) && self_now_ns() < deadline_ns) {
		diag_status("waiting for the command to end");
		pause_for(run, SOURCE_COLLECT_MS * NS_PER_MS);
		take_signal(run);
	}
}

/* Ctrl-C on a terminal has reached the command too. Any other reason to stop is passed on. */
static void end_command(struct run *run, struct recording *recording)
{
	struct launch *launch = &run->launch;
	int signal = run->time_is_up ? SIGTERM : (int)run->signal.ssi_signo;
	bool has_it = signal == SIGINT && run->signal.ssi_code == SI_KERNEL &&
		      getpgid(launch->pid) == getpgrp();
	if (signal && !has_it && !launch_has_exited(launch))
		kill(launch->pid, signal);
	wait_for_command(run, PARTING_MS);
	recording->exit_status = launch_report(launch, signal, run->time_is_up);
}

static struct recording *record_target(struct run *run, int *failure_status, struct error *err)
{
	if (run->options->perf_command)
		return perf_command_run(run->options, &run->old_mask, failure_status, err);
	if (!session_open(&run->session, run->options, err) || !find_target(run, err) ||
	    !session_attach(&run->session, err))
		return NULL;
	int status = run->launch.pid ? launch_release(&run->launch, err) : EXIT_OK;
	if (status != EXIT_OK) {
		*failure_status = status;
		return NULL;
	}
	if (!run->launch.pid && !run->options->duration_ns)
		diag_info("recording %s until it exits or you press Ctrl-C",
			  run->session.context.recording->command);
	if (takes_snapshots(run))
		diag_info("recording allocations; `kill -USR1 %d` writes a snapshot", getpid());
	struct recording *recording = session_finish(&run->session, record_until_over(run), err);
	if (recording && run->launch.pid)
		end_command(run, recording);
	diag_status_clear();
	return recording;
}

/* A failure here does not cost the user the rest of the output. */
static void save(struct recording *recording, struct output *output)
{
	if (!output || !recording || !recording->sample_count) {
		output_discard(output);
		return;
	}
	struct error err;
	perf_data_write(recording, output);
	recording->save_failed = !output_commit(output, &err);
	if (recording->save_failed)
		diag_fail(&err);
}

struct recording *record_run(const struct record_options *options, int *failure_status,
			     struct error *err)
{
	struct run run = {.options = options};
	*failure_status = EXIT_FAILED;
	struct output *saved = NULL;
	if (options->save && !(saved = perf_data_open_output(options->save, err)))
		return NULL;
	struct recording *recording =
		catch_signals(&run, err) ? record_target(&run, failure_status, err) : NULL;
	session_close(&run.session);
	launch_close(&run.launch);
	save(recording, saved);
	restore_signals(&run);
	free(run.alive.items);
	return recording;
}

int record_exit_status(const struct recording *recording)
{
	int status = recording->options->ignore_status ? EXIT_OK : recording->exit_status;
	return status == EXIT_OK && recording->save_failed ? EXIT_FAILED : status;
}
