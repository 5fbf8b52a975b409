/* Interrupts each thread as it uses the processor, and books the time since its last sample.
 *
 * Two sources send the signal. A perf event is precise, but may be forbidden and without privilege
 * sees no kernel time. A processor-time timer always works and fires as a long system call
 * returns, but only at the scheduler's tick. A sample weighs the processor time since the last
 * one, so the two can be mixed, and one that is lost costs nothing. */
#include "causal/runtime/runtime.h"
#include "core/base/portable.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define REPORT_EVERY_NS 1000000u
#define LONGEST_SAMPLE_NS NS_PER_SECOND
/* A program that starts a thread for each small task has those sampled more often. */
#define SHORT_THREAD_SAMPLES 4
#define HURRY 4

static _Atomic bool last_thread_was_short;
static _Atomic uint64_t left_unreported_ns; /* by threads that have ended */

/* The mapping holds the event open, so it takes up no descriptor and ends at fork and exec. */
static void *open_event(uint32_t period_ns)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = PERF_ATTR_SIZE_VER0,
		.config = PERF_COUNT_SW_TASK_CLOCK,
		.sample_period = period_ns,
		.exclude_kernel = 1,
		.exclude_hv = 1,
	};
	int fd = (int)real_call(SYS_perf_event_open, (long)&attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC,
				0);
	if (fd < 0)
		return NULL;
	struct f_owner_ex owner = {F_OWNER_TID, (pid_t)real_call(SYS_gettid, 0, 0, 0, 0, 0, 0)};
	void *page = MAP_FAILED;
	/* glibc's name for fcntl() is unknown to musl. */
	if (real_call(SYS_fcntl, fd, F_SETOWN_EX, (long)&owner, 0, 0, 0) == 0 &&
	    real_call(SYS_fcntl, fd, F_SETSIG, SAMPLE_SIGNAL, 0, 0, 0) == 0 &&
	    real_call(SYS_fcntl, fd, F_SETFL, O_ASYNC, 0, 0, 0) == 0)
		page = mmap(NULL, (size_t)getpagesize(), PROT_READ, MAP_SHARED, fd, 0);
	real_call(SYS_close, fd, 0, 0, 0, 0, 0);
	return page == MAP_FAILED ? NULL : page;
}

static int open_timer(uint32_t period_ns)
{
	struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SAMPLE_SIGNAL};
	event.sigev_notify_thread_id = (pid_t)real_call(SYS_gettid, 0, 0, 0, 0, 0, 0);
	int id;
	if (real_call(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, (long)&event, (long)&id, 0, 0, 0))
		return -1;
	struct itimerspec period = {{0, period_ns}, {0, period_ns}};
	real_call(SYS_timer_settime, id, 0, (long)&period, 0, 0, 0);
	return id;
}

static uint64_t count_sleeps(void)
{
	struct rusage usage;
	return getrusage(RUSAGE_THREAD, &usage) == 0 ? (uint64_t)usage.ru_nvcsw : 0;
}

static void close_event(void)
{
	if (this_thread.event_page)
		munmap(this_thread.event_page, (size_t)getpagesize());
}

void sampler_start(struct shared *shared)
{
	uint32_t period_ns = shared->sample_period_ns;
	signals_unblock();
	this_thread.is_hurried = last_thread_was_short;
	this_thread.unreported_ns = atomic_exchange(&left_unreported_ns, 0);
	this_thread.timer_id = open_timer(period_ns);
	this_thread.event_page = open_event(this_thread.is_hurried ? period_ns / HURRY : period_ns);
	if (!this_thread.event_page && this_thread.timer_id < 0)
		shared->health.unsampled_threads++;
	else if (!this_thread.event_page)
		shared->health.coarse_threads++;
	this_thread.cpu_mark_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	this_thread.sleeps = count_sleeps();
	this_thread.sleeps_counted_ns = clock_ns(CLOCK_MONOTONIC);
}

static bool is_young(const struct shared *shared)
{
	return this_thread.cpu_mark_ns < (uint64_t)SHORT_THREAD_SAMPLES * shared->sample_period_ns;
}

static void stop_hurrying(const struct shared *shared)
{
	this_thread.is_hurried = false;
	last_thread_was_short = false;
	close_event();
	this_thread.event_page = open_event(shared->sample_period_ns);
}

static uint64_t take_cpu_time(void)
{
	uint64_t now_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	uint64_t used_ns = now_ns - this_thread.cpu_mark_ns;
	this_thread.cpu_mark_ns = now_ns;
	return used_ns < LONGEST_SAMPLE_NS ? used_ns : LONGEST_SAMPLE_NS;
}

static void book_selected(struct shared *shared, uint64_t cpu_ns)
{
	shared->selected_ns += cpu_ns;
	uint32_t percent = shared->speedup_percent;
	if (percent)
		ledger_save(&shared->ledger, &this_thread.account, cpu_ns * percent / 100);
}

void sampler_stop(struct shared *shared)
{
	/* Without this, each thread would lose half a sample and half a report on average. */
	uint64_t cpu_ns = take_cpu_time();
	if (this_thread.was_selected)
		book_selected(shared, cpu_ns);
	left_unreported_ns += this_thread.unreported_ns + cpu_ns;
	last_thread_was_short = is_young(shared);
	close_event();
	if (this_thread.timer_id >= 0)
		real_call(SYS_timer_delete, this_thread.timer_id, 0, 0, 0, 0, 0);
}

/* The kernel counts a thread's sleeps; those beyond our own count were in calls we cannot see. */
static void count_unseen_waits(struct shared *shared)
{
	uint64_t sleeps = count_sleeps(), now_ns = clock_ns(CLOCK_MONOTONIC);
	uint64_t known = this_thread.sleeps + this_thread.known_sleeps;
	uint64_t known_ns = this_thread.sleeps_counted_ns + this_thread.known_sleep_ns +
			    this_thread.unreported_ns;
	if (sleeps > known && now_ns > known_ns) {
		shared->health.unseen_waits += sleeps - known;
		shared->health.unseen_ns += now_ns - known_ns;
	}
	this_thread.sleeps = sleeps;
	this_thread.sleeps_counted_ns = now_ns;
	this_thread.known_sleeps = this_thread.known_sleep_ns = 0;
}

/* The launcher needs only some of the stacks, to choose candidates. NULL if this is not one. */
static struct shared_sample *claim_report(struct shared *shared, uint64_t cpu_ns)
{
	this_thread.unreported_ns += cpu_ns;
	if (this_thread.unreported_ns < REPORT_EVERY_NS)
		return NULL;
	count_unseen_waits(shared);
	struct shared_sample *sample = &shared->samples[shared->sample_count++ % SHARED_SAMPLES];
	uint32_t empty = SLOT_EMPTY;
	if (!atomic_compare_exchange_strong(&sample->slot, &empty, SLOT_FILLING))
		return NULL;
	sample->cpu_ns = this_thread.unreported_ns < UINT32_MAX
				 ? (uint32_t)this_thread.unreported_ns
				 : UINT32_MAX;
	this_thread.unreported_ns = 0;
	return sample;
}

void sampler_take(const ucontext_t *context)
{
	struct shared *shared = runtime_enter();
	if (!shared)
		return;
	int saved_errno = errno;
	uint64_t cpu_ns = take_cpu_time();
	struct shared_sample *report = claim_report(shared, cpu_ns);
	struct walk walk = walk_stack(shared, context, report ? report->places : NULL);
	if (report) {
		report->depth = walk.depth;
		report->cut = walk.cut;
		report->slot = SLOT_FULL;
		runtime_still_wanted(shared);
	}
	if (this_thread.is_hurried && !is_young(shared))
		stop_hurrying(shared);
	this_thread.was_selected = walk.selected;
	if (walk.selected)
		book_selected(shared, cpu_ns);
	if (walk.asking_ns) {
		delays_discount(shared, walk.asking_ns);
		thread_note_sleep(walk.asking_ns);
		take_cpu_time();
	}
	points_observe(shared);
	delays_pay(shared);
	errno = saved_errno;
	runtime_leave();
}
