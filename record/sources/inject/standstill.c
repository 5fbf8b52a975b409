#include "record/sources/inject/standstill.h"

#include "core/base/intmap.h"
#include "core/base/portable.h"
#include "core/base/self.h"
#include "record/process/procfs.h"
#include "record/sources/inject/thread_waits.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_NS 50000
#define RETRY_NS 2000000
#define WATCH_NS 20000000
/* How long the others wait for a thread that is stuck in the kernel, and for any other. */
#define STUCK_PATIENCE_NS 1000000000u
#define PATIENCE_NS UINT64_C(10000000000)
#define GOOD_MOMENT_PATIENCE_NS 2000000000u

struct timed_wait {
	pid_t tid;
	struct thread_wait wait;
};

struct standstill_job {
	struct standstill_request request;
	struct standstill standstill;
	pthread_mutex_t lock; /* guards the array of threads against growing */
	ARRAY(struct timed_wait) waits;
	pthread_t tracer;
	bool has_tracer;
	struct sigaction on_suspension;
	sem_t is_ready, is_over;
	atomic_bool is_abandoned;
	enum standstill_outcome outcome;
	struct error err;
};

bool standstill_read(const struct standstill *standstill, uint64_t runtime_addr, void *into,
		     size_t size)
{
	return pread(standstill->memory_fd, into, size, (off_t)runtime_addr) == (ssize_t)size;
}

bool standstill_write(const struct standstill *standstill, uint64_t runtime_addr, const void *bytes,
		      size_t size)
{
	return pwrite(standstill->memory_fd, bytes, size, (off_t)runtime_addr) == (ssize_t)size;
}

static void nap(long length_ns)
{
	nanosleep(&(struct timespec){.tv_nsec = length_ns}, NULL);
}

static char state_of(pid_t tid)
{
	struct buffer status = {0};
	procfs_read(&status, "/proc/%d/status", tid);
	struct span state = procfs_field(buffer_span(&status), "State");
	char letter = (char)(state.len ? state.ptr[0] : 'X');
	buffer_release(&status);
	return letter;
}

static bool is_good_moment(struct standstill_job *job, struct error *err)
{
	struct pid_list tids = {0};
	struct buffer scratch = {0};
	pid_t pid = job->request.pid, writer = 0;
	bool shares_memory =
		syscall(SYS_kcmp, pid, procfs_parent(pid, &scratch), KCMP_VM, 0, 0) == 0;
	procfs_threads(pid, &tids);
	job->waits.count = 0;
	for (size_t i = 0; !writer && i < tids.count; i++) {
		struct thread_wait wait = thread_wait_examine(tids.items[i], &scratch);
		writer = wait.would_be_cut_short ? tids.items[i] : 0;
		if (wait.timeout_ms)
			ARRAY_PUSH(&job->waits, (struct timed_wait){tids.items[i], wait});
	}
	buffer_release(&scratch);
	free(tids.items);
	if (shares_memory)
		return error_set(err, "it shares its memory with its parent");
	return !writer ||
	       error_set(err,
			 "its thread %d is waiting in the middle of a write or a read, which "
			 "stopping it would cut short. Try again when that has ended",
			 writer);
}

static void add_thread(struct standstill_job *job, struct hold hold)
{
	pthread_mutex_lock(&job->lock);
	ARRAY_PUSH(&job->standstill.threads, (struct stopped_thread){hold, HOLD_PENDING});
	pthread_mutex_unlock(&job->lock);
}

static bool hold_new_threads(struct standstill_job *job, struct intmap *seen, struct error *err)
{
	struct pid_list tids = {0};
	bool ok = true;
	procfs_threads(job->request.pid, &tids);
	for (size_t i = 0; ok && i < tids.count; i++) {
		struct hold hold = {job->request.pid, tids.items[i], job->request.is_our_child};
		if (intmap_get(seen, (uint64_t)hold.tid) != INTMAP_NONE)
			continue;
		intmap_put(seen, (uint64_t)hold.tid, 0);
		int failure = tracer_hold(&hold);
		if (!failure)
			add_thread(job, hold);
		else if (failure != ESRCH && !strchr("ZX", state_of(hold.tid)))
			ok = error_set_errno(err, failure,
					     "its thread %d, which another program may be tracing, "
					     "cannot be stopped",
					     hold.tid);
	}
	free(tids.items);
	return ok;
}

static bool wait_for_stops(struct standstill *standstill, struct error *err)
{
	uint64_t start_ns = self_now_ns();
	for (;;) {
		pid_t pending = 0;
		for (size_t i = 0; i < standstill->threads.count; i++) {
			struct stopped_thread *thread = &standstill->threads.items[i];
			if (thread->state == HOLD_PENDING)
				thread->state = tracer_poll(&thread->hold);
			/* A first thread that exits is not reported while others live. */
			if (thread->state == HOLD_PENDING && thread->hold.tid == standstill->pid &&
			    state_of(standstill->pid) == 'Z')
				thread->state = HOLD_GONE;
			pending = thread->state == HOLD_PENDING ? thread->hold.tid : pending;
		}
		if (!pending)
			return true;
		uint64_t waited_ns = self_now_ns() - start_ns;
		if (waited_ns > PATIENCE_NS ||
		    (waited_ns > STUCK_PATIENCE_NS && state_of(pending) != 'R'))
			return error_set(
				err,
				"its thread %d does not stop. It may be waiting for a disk, "
				"or be frozen",
				pending);
		nap(POLL_NS);
	}
}

/* Once all that are listed have stopped, none can start another. */
static bool stop_all(struct standstill_job *job, struct error *err)
{
	struct intmap seen = {0};
	bool ok;
	size_t known;
	do {
		known = seen.count;
		ok = hold_new_threads(job, &seen, err);
		ok = wait_for_stops(&job->standstill, err) && ok;
	} while (ok && seen.count > known);
	intmap_release(&seen);
	return ok;
}

static bool stop_after_exec(struct standstill_job *job, struct error *err)
{
	pid_t pid = job->request.pid;
	bool seized = ptrace(PTRACE_SEIZE, pid, NULL,
			     (void *)(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC)) == 0;
	int failure = errno;
	sem_post(&job->is_ready);
	if (!seized)
		return error_set_errno(err, failure, "ptrace is not allowed here");
	for (uint64_t start_ns = self_now_ns();
	     !job->is_abandoned && self_now_ns() - start_ns < PATIENCE_NS;) {
		siginfo_t info = {0};
		if (waitid(P_PID, (id_t)pid, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT) != 0 ||
		    (info.si_pid && info.si_code != CLD_TRAPPED))
			break;
		if (!info.si_pid) {
			nap(POLL_NS);
		} else if (info.si_status >> 8 == PTRACE_EVENT_STOP) {
			ptrace((info.si_status & 0xff) == SIGTRAP ? PTRACE_CONT : PTRACE_LISTEN,
			       pid, NULL, NULL);
		} else if (info.si_status >> 8 != PTRACE_EVENT_EXEC) {
			ptrace(PTRACE_CONT, pid, NULL, (void *)(intptr_t)info.si_status);
		} else {
			/* This stop is inside the call, whose result is yet to be stored. */
			ptrace(PTRACE_INTERRUPT, pid, NULL, NULL);
			ptrace(PTRACE_CONT, pid, NULL, NULL);
			add_thread(job, (struct hold){pid, pid, job->request.is_our_child});
			return wait_for_stops(&job->standstill, err);
		}
	}
	return error_set(err, "it did not start");
}

static void forget_gone_threads(struct standstill_job *job)
{
	struct standstill *standstill = &job->standstill;
	size_t kept = 0;
	pthread_mutex_lock(&job->lock);
	for (size_t i = 0; i < standstill->threads.count; i++)
		if (standstill->threads.items[i].state != HOLD_GONE)
			standstill->threads.items[kept++] = standstill->threads.items[i];
	standstill->threads.count = kept;
	pthread_mutex_unlock(&job->lock);
}

static enum standstill_outcome do_work(struct standstill_job *job, struct error *err)
{
	struct standstill *standstill = &job->standstill;
	forget_gone_threads(job);
	if (!standstill->threads.count) {
		error_format(err, 0, "it has exited");
		return procfs_is_alive(standstill->pid) ? STANDSTILL_AGAIN : STANDSTILL_FAILED;
	}
	char path[32];
	pid_t tid = standstill->threads.items[0].hold.tid;
	snprintf(path, sizeof path, "/proc/%d/mem", tid);
	enum standstill_outcome outcome = STANDSTILL_FAILED;
	standstill->memory_fd = open(path, O_RDWR | O_CLOEXEC);
	if (standstill->memory_fd >= 0 && procfs_read(&standstill->maps, "/proc/%d/maps", tid))
		outcome = job->request.work(job->request.context, standstill, err);
	else
		error_format(err, errno, "its memory cannot be opened");
	if (standstill->memory_fd >= 0)
		close(standstill->memory_fd);
	return outcome;
}

/* The kernel releases any that are left when this thread ends. */
static void release_all(struct standstill_job *job)
{
	struct standstill *standstill = &job->standstill;
	uint64_t start_ns = self_now_ns();
	for (;;) {
		for (size_t i = 0; i < standstill->threads.count; i++) {
			struct stopped_thread *thread = &standstill->threads.items[i];
			if (thread->state == HOLD_PENDING)
				thread->state = tracer_poll(&thread->hold);
			if (thread->state == HOLD_STOPPED)
				thread->state =
					tracer_release(&thread->hold) ? HOLD_GONE : HOLD_PENDING;
		}
		forget_gone_threads(job);
		if (!standstill->threads.count || self_now_ns() - start_ns > STUCK_PATIENCE_NS)
			return;
		nap(POLL_NS);
	}
}

static enum standstill_outcome try_once(struct standstill_job *job, struct error *err)
{
	bool after_exec = job->request.after_exec;
	if (!after_exec && !is_good_moment(job, err))
		return STANDSTILL_AGAIN;
	bool stopped = after_exec ? stop_after_exec(job, err) : stop_all(job, err);
	for (size_t i = 0; i < job->waits.count; i++)
		thread_wait_shorten(&job->waits.items[i].wait, job->waits.items[i].tid);
	enum standstill_outcome outcome = stopped ? do_work(job, err) : STANDSTILL_FAILED;
	release_all(job);
	return outcome;
}

static void *trace(void *argument)
{
	struct standstill_job *job = argument;
	uint64_t start_ns = self_now_ns();
	while ((job->outcome = try_once(job, &job->err)) == STANDSTILL_AGAIN &&
	       !job->request.after_exec && !job->standstill.threads.count &&
	       self_now_ns() - start_ns < GOOD_MOMENT_PATIENCE_NS)
		nap(RETRY_NS);
	sem_post(&job->is_over);
	return NULL;
}

/* Ctrl-Z must not suspend us while others stand still, so it waits. There is one job at a time. */
static atomic_bool is_suspension_due;

static void put_off_suspension(int signal)
{
	is_suspension_due = signal;
}

struct standstill_job *standstill_start(const struct standstill_request *request)
{
	struct standstill_job *job = mem_zalloc(1, sizeof *job);
	job->request = *request;
	job->standstill.pid = request->pid;
	job->outcome = STANDSTILL_FAILED;
	pthread_mutex_init(&job->lock, NULL);
	sem_init(&job->is_ready, 0, 0);
	sem_init(&job->is_over, 0, 0);
	sigaction(SIGTSTP,
		  &(struct sigaction){.sa_handler = put_off_suspension, .sa_flags = SA_RESTART},
		  &job->on_suspension);
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int failure = pthread_create(&job->tracer, NULL, trace, job);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	job->has_tracer = !failure;
	if (failure)
		error_format(&job->err, failure, "no thread can be started");
	else if (request->after_exec)
		TEMP_FAILURE_RETRY(sem_wait(&job->is_ready));
	return job;
}

/* The tracer may be waiting for an exec or an exit, which waits for dead threads to be collected.
 */
static void watch_over(struct standstill_job *job)
{
	for (;;) {
		struct timespec until;
		clock_gettime(CLOCK_REALTIME, &until);
		until.tv_sec += (until.tv_nsec + WATCH_NS) / 1000000000;
		until.tv_nsec = (until.tv_nsec + WATCH_NS) % 1000000000;
		if (sem_timedwait(&job->is_over, &until) == 0)
			return;
		pthread_mutex_lock(&job->lock);
		for (size_t i = 0; i < job->standstill.threads.count; i++)
			tracer_collect_if_dead(&job->standstill.threads.items[i].hold);
		pthread_mutex_unlock(&job->lock);
	}
}

bool standstill_finish(struct standstill_job *job, struct error *err)
{
	if (job->has_tracer) {
		watch_over(job);
		pthread_join(job->tracer, NULL);
	}
	sigaction(SIGTSTP, &job->on_suspension, NULL);
	if (atomic_exchange(&is_suspension_due, false))
		kill(getpid(), SIGTSTP);
	bool done = job->outcome == STANDSTILL_DONE;
	if (!done)
		*err = job->err;
	sem_destroy(&job->is_ready);
	sem_destroy(&job->is_over);
	pthread_mutex_destroy(&job->lock);
	buffer_release(&job->standstill.maps);
	free(job->standstill.threads.items);
	free(job->waits.items);
	free(job);
	return done;
}

void standstill_abandon(struct standstill_job *job)
{
	struct error ignored;
	job->is_abandoned = true;
	standstill_finish(job, &ignored);
}

bool standstill_run(const struct standstill_request *request, struct error *err)
{
	return standstill_finish(standstill_start(request), err);
}
