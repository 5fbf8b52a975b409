#include "causal/target.h"

#include "core/base/diag.h"
#include "core/base/self.h"
#include "record/process/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define RUNTIME_MODULE "libflamekit-causal.so"
/* How long a program that was told to end is waited for. */
#define PARTING_NS (3 * NS_PER_SECOND)
#define PARTING_STEP_US 10000

/* Signal handlers have no context. */
static _Atomic uint32_t *_Atomic doorbell;
static volatile sig_atomic_t stop_signal, stop_came_from_terminal;

static void take_signal(int number, siginfo_t *info, void *context)
{
	(void)context;
	if (number != SIGCHLD) {
		stop_signal = number;
		stop_came_from_terminal = number == SIGINT && info->si_code == SI_KERNEL;
	}
	if (doorbell)
		++*doorbell;
}

static void catch_signals(void)
{
	static const int numbers[] = {SIGCHLD, SIGINT, SIGTERM, SIGHUP};
	struct sigaction action = {.sa_sigaction = take_signal,
				   .sa_flags = SA_SIGINFO | SA_RESTART};
	for (size_t i = 0; i < COUNT_OF(numbers); i++) {
		struct sigaction old;
		if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
			sigaction(numbers[i], &action, NULL);
	}
}

bool target_stop_was_asked(void)
{
	return stop_signal != 0;
}

bool target_init(struct target *target, const struct causal_settings *settings, struct error *err)
{
	*target = (struct target){.settings = settings};
	/* Sealed, so that the program cannot shrink it under us. */
	int fd = target->shared_fd = memfd_create("stackcausal", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	struct shared *shared = MAP_FAILED;
	if (fd >= 0 && ftruncate(fd, sizeof *shared) == 0 &&
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0)
		shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (shared == MAP_FAILED)
		return error_set_errno(err, errno, "cannot make memory to share with the program");
	shared->version = SHARED_VERSION;
	shared->launcher_pid = getpid();
	shared->sample_period_ns = NS_PER_SECOND / settings->frequency;
	shared->ignore_points = settings->end_to_end;
	target->shared = shared;
	doorbell = &shared->doorbell;
	return true;
}

/* The program opens the memory through our descriptor, and so inherits none. */
static bool fork_program(struct target *target, struct error *err)
{
	char *preload = self_preload_setting(RUNTIME_MODULE, err);
	if (!preload)
		return false;
	char *memory = mem_format(SHARED_VARIABLE "=/proc/%d/fd/%d", getpid(), target->shared_fd);
	char *sanitizer = self_sanitizer_setting();
	const char *variables[] = {preload, memory, sanitizer};
	struct launch_request request = {
		.command = target->settings->command,
		.environment = {variables, COUNT_OF(variables)},
		.stdout_to_stderr = target->settings->stdout_to_stderr,
	};
	bool ok = launch_fork(&target->launch, &request, err);
	free(preload);
	free(memory);
	free(sanitizer);
	return ok;
}

int target_start(struct target *target, struct error *err)
{
	if (!fork_program(target, err))
		return EXIT_FAILED;
	catch_signals();
	target->start_ns = self_now_ns();
	return launch_release(&target->launch, err);
}

bool target_wait(struct target *target, uint64_t length_ns)
{
	if (target->end_ns)
		return false;
	struct timespec length = {(time_t)(length_ns / NS_PER_SECOND), length_ns % NS_PER_SECOND};
	syscall(SYS_futex, &target->shared->doorbell, FUTEX_WAIT, target->rings_heard, &length);
	target->rings_heard = target->shared->doorbell;

	uint64_t now_ns = self_now_ns(), limit_ns = target->settings->duration_ns;
	bool exited = launch_has_exited(&target->launch);
	target->interrupted =
		stop_signal || (!exited && limit_ns && now_ns - target->start_ns >= limit_ns);
	if (exited || target->interrupted)
		target->end_ns = now_ns;
	return !target->end_ns;
}

/* Ctrl-C on a terminal has reached the program too. Any other reason to stop is passed on. */
static void stop_program(struct target *target, int signal)
{
	struct launch *launch = &target->launch;
	pid_t owner = target->shared->owner_pid;
	if (launch_has_exited(launch))
		return;
	if (!stop_came_from_terminal || getpgid(launch->pid) != getpgrp()) {
		/* A shell that is told to end leaves its child running. */
		if (owner > 0 && owner != launch->pid && getpgid(owner) == getpgid(launch->pid))
			kill(owner, signal);
		kill(launch->pid, signal);
	}
	for (uint64_t start_ns = self_now_ns();
	     !launch_has_exited(launch) && self_now_ns() - start_ns < PARTING_NS;)
		usleep(PARTING_STEP_US);
}

void target_end(struct target *target)
{
	target->shared->speedup_percent = 0;
	target->shared->over = true;
	ledger_forgive(&target->shared->ledger);
	int signal = stop_signal ? stop_signal : target->interrupted ? SIGTERM : 0;
	stop_program(target, signal);

	bool time_is_up = target->interrupted && !stop_signal;
	struct buffer warning = {0};
	target->exit_status = launch_report(&target->launch, signal, time_is_up, &warning);
	if (warning.len)
		diag_warn("%s", buffer_string(&warning));
	buffer_release(&warning);
}

void target_release(struct target *target)
{
	doorbell = NULL;
	launch_close(&target->launch);
	if (target->shared)
		munmap(target->shared, sizeof *target->shared);
	if (target->shared_fd >= 0)
		close(target->shared_fd);
}

uint64_t target_queued_ns(const struct target *target)
{
	pid_t pid = target->shared->owner_pid;
	uint64_t total_ns = target->shared->health.ended_queued_ns;
	struct pid_list tids = {0};
	struct buffer text = {0};
	bool alive = !target->end_ns && procfs_threads(pid, &tids);
	for (size_t i = 0; alive && i < tids.count; i++)
		if (procfs_read(&text, "/proc/%d/task/%d/schedstat", pid, tids.items[i]))
			total_ns += procfs_schedule(buffer_span(&text)).ready_ns;
	buffer_release(&text);
	free(tids.items);
	return total_ns;
}
