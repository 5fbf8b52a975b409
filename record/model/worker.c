#include "record/model/worker.h"

#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HURRIED_NICE (-15)
#define HURRIED_SLICE_NS 200000

static void *enter(void *context)
{
	struct worker *worker = context;
	pthread_setname_np(pthread_self(), worker->name);
	worker->run(worker->context);
	return NULL;
}

bool worker_start(struct worker *worker, const char *name, void (*run)(void *context),
		  void *context, struct error *err)
{
	*worker = (struct worker){.name = name, .run = run, .context = context};
	sigset_t blocked, before;
	sigfillset(&blocked);
	sigdelset(&blocked, SIGBUS);
	sigdelset(&blocked, SIGSEGV);
	pthread_sigmask(SIG_SETMASK, &blocked, &before);
	int failure = pthread_create(&worker->thread, NULL, enter, worker);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	worker->running = !failure;
	return !failure || error_set_errno(err, failure, "cannot start a thread");
}

void worker_init_condition(pthread_cond_t *condition)
{
	pthread_condattr_t attributes;
	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(condition, &attributes);
	pthread_condattr_destroy(&attributes);
}

void worker_join(struct worker *worker)
{
	if (worker->running)
		pthread_join(worker->thread, NULL);
	worker->running = false;
}

void worker_hurry(void)
{
	/* All three act on this thread alone. Only root may lower its nice value, but since Linux
	 * 6.12 anyone may ask for short time slices, which are served first. */
	prctl(PR_SET_TIMERSLACK, 1000);
	if (getpriority(PRIO_PROCESS, 0) > HURRIED_NICE)
		setpriority(PRIO_PROCESS, 0, HURRIED_NICE);
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime_ns, deadline_ns, period_ns;
	} attr = {sizeof attr, SCHED_OTHER, .nice = getpriority(PRIO_PROCESS, 0),
		  .runtime_ns = HURRIED_SLICE_NS};
	if (sched_getscheduler(0) == SCHED_OTHER)
		syscall(SYS_sched_setattr, 0, &attr, 0);
}
