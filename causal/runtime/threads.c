/* The beginning and end of each thread. */
#include "causal/runtime/runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>

_Thread_local struct thread this_thread;
static pthread_key_t exit_key;

struct launch {
	void *(*posix_routine)(void *);
	int (*c11_routine)(void *);
	void *argument;
	struct account account;
	uint64_t oversleep_ns;
	_Atomic uint32_t hold; /* an `enum hold` */
};

/* A new thread must not begin, and so cannot end, while its creator is still placing it. */
enum hold {
	RELEASED,
	HELD,
	HELD_AND_WAITING,
};

static void find_stack(void)
{
	pthread_attr_t attributes;
	if (pthread_getattr_np(pthread_self(), &attributes) != 0)
		return;
	void *start;
	size_t size;
	if (pthread_attr_getstack(&attributes, &start, &size) == 0) {
		this_thread.stack_start = (uintptr_t)start;
		this_thread.stack_end = (uintptr_t)start + size;
	}
	pthread_attr_destroy(&attributes);
}

static void thread_start(struct account account)
{
	struct shared *shared = runtime_shared;
	if (!shared)
		return;
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	this_thread.account = account;
	find_stack();
	pthread_setspecific(exit_key, &this_thread);
	shared->health.threads++;
	sampler_start(shared);
	delays_discount(shared, clock_ns(CLOCK_MONOTONIC) - start_ns);
	runtime_leave();
}

/* The second figure of schedstat. The launcher reads it for the threads that still live. */
static uint64_t queued_ns(void)
{
	long fd = real_call(SYS_openat, AT_FDCWD, (long)"/proc/thread-self/schedstat",
			    O_RDONLY | O_CLOEXEC, 0, 0, 0);
	if (fd < 0)
		return 0;
	char text[80] = "", *rest;
	real_call(SYS_read, fd, (long)text, sizeof text - 1, 0, 0, 0);
	real_call(SYS_close, fd, 0, 0, 0, 0, 0);
	(void)strtoull(text, &rest, 10);
	return strtoull(rest, NULL, 10);
}

void thread_finish(void)
{
	struct shared *shared = runtime_enter();
	if (!shared)
		return;
	int saved_errno = errno;
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	sampler_stop(shared);
	shared->health.ended_queued_ns += queued_ns();
	delays_discount(shared, clock_ns(CLOCK_MONOTONIC) - start_ns);
	points_observe(shared);
	delays_pay(shared);
	errno = saved_errno;
}

static void finish_by_key(void *unused)
{
	(void)unused;
	thread_finish();
}

void threads_start(void)
{
	pthread_key_create(&exit_key, finish_by_key);
	thread_start((struct account){runtime_shared->ledger.total});
}

/* NULL if the new thread is not to be profiled. */
static struct launch *launch_new(void *argument)
{
	runtime_attach();
	struct shared *shared = runtime_shared;
	struct launch *launch = shared ? calloc(1, sizeof *launch) : NULL;
	if (launch) {
		launch->argument = argument;
		launch->account = this_thread.ready ? this_thread.account
						    : (struct account){shared->ledger.total};
		launch->oversleep_ns = this_thread.oversleep_ns;
		launch->hold = HELD;
	}
	return launch;
}

/* The kernel queues a new thread behind its creator if the other processors are busy just then, as
 * one is with the end of the last thread. Our pauses decide how often that happens, so it would
 * pass for an effect of the speed-up. The program never sees the narrower mask. */
static void place_elsewhere(pthread_t thread)
{
	cpu_set_t allowed, others;
	int here = sched_getcpu();
	if (here < 0 || pthread_getaffinity_np(thread, sizeof allowed, &allowed) != 0)
		return;
	others = allowed;
	CPU_CLR(here, &others);
	if (CPU_COUNT(&others) && pthread_setaffinity_np(thread, sizeof others, &others) == 0)
		pthread_setaffinity_np(thread, sizeof allowed, &allowed);
}

/* After this the launch is the new thread's, which frees it. */
static void launch_release(struct launch *launch, pthread_t thread)
{
	int saved_errno = errno;
	place_elsewhere(thread);
	if (atomic_exchange(&launch->hold, RELEASED) == HELD_AND_WAITING)
		real_call(SYS_futex, (long)&launch->hold, FUTEX_WAKE_PRIVATE, 1, 0, 0, 0);
	errno = saved_errno;
}

static struct launch launch_begin(struct launch *allocated)
{
	uint32_t held = HELD;
	atomic_compare_exchange_strong(&allocated->hold, &held, HELD_AND_WAITING);
	while (allocated->hold != RELEASED)
		real_call(SYS_futex, (long)&allocated->hold, FUTEX_WAIT_PRIVATE, HELD_AND_WAITING,
			  0, 0, 0);
	struct launch launch = *allocated;
	free(allocated);
	this_thread.oversleep_ns = launch.oversleep_ns;
	thread_start(launch.account);
	return launch;
}

static void *run_posix_thread(void *allocated)
{
	struct launch launch = launch_begin(allocated);
	return launch.posix_routine(launch.argument);
}

static int run_c11_thread(void *allocated)
{
	struct launch launch = launch_begin(allocated);
	return launch.c11_routine(launch.argument);
}

WRAPPER(int, pthread_create,
	(pthread_t * thread, const pthread_attr_t *attributes, void *(*routine)(void *),
	 void *argument))
{
	struct launch *launch = launch_new(argument);
	if (!launch)
		return REAL(pthread_create)(thread, attributes, routine, argument);
	launch->posix_routine = routine;
	int result = REAL(pthread_create)(thread, attributes, run_posix_thread, launch);
	if (result != 0)
		free(launch);
	else
		launch_release(launch, *thread);
	return result;
}

WRAPPER(int, thrd_create, (thrd_t * thread, thrd_start_t routine, void *argument))
{
	struct launch *launch = launch_new(argument);
	if (!launch)
		return REAL(thrd_create)(thread, routine, argument);
	launch->c11_routine = routine;
	int result = REAL(thrd_create)(thread, run_c11_thread, launch);
	if (result != thrd_success)
		free(launch);
	else
		launch_release(launch, *thread);
	return result;
}
