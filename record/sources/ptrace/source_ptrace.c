/* Samples without perf events. At each tick a thread of ours looks at every thread of the target
 * that has run since the last. One that is running is stopped for a moment; a blocked one never.
 *
 * Ticks can be late, so samples are weighted by the scheduler's own clocks: a thread's time is
 * owed until it is next caught running. */
#include "core/base/self.h"
#include "record/model/worker.h"
#include "record/perfdata/event_names.h"
#include "record/sources/perf/perf_plan.h"
#include "record/sources/ptrace/tracer.h"
#include "record/sources/ptrace/watch.h"
#include "record/sources/source.h"
#include "record/sources/thread_capture.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_FREQUENCY 10000
/* With many threads a tick is slow. We then rest this many times as long as it took. */
#define REST_FACTOR 4
/* The scheduler brings a running thread's clock up to date at least this often. */
#define DATING_SLACK_NS 10000000u
#define TIME_SLICE_NS 2000000u
#define YOUNG_NS 20000000u
#define MAX_NAP_NS 20000000u
/* How long a thread that has been asked to stop is waited for at the end. */
#define PARTING_NS 1000000000u

struct account {
	struct thread_clock clock; /* when it was last read */
	uint64_t owed_ns;	   /* running time that is in no sample yet */
	uint64_t settled_ns;	   /* its time is accounted for up to here */
	/* Both as they were at its last stop. */
	struct thread_clock stopped_at;
	uint64_t sleeps;
	bool running, waiting, held;
};

struct pending_stop {
	struct hold hold;
	struct watched_thread *thread;
	uint64_t asked_ns;
};

struct ptrace_source {
	struct source_context *context;
	struct event_queue *queue;
	uint64_t interval_ns;
	bool wants_running, wants_waits;
	pid_t our_child; /* or 0 */

	struct worker sampler;
	atomic_bool stopping, stopped;
	struct watch watch;
	struct thread_capture capture;
	uint64_t looked_ns;
	uint64_t short_writes;
	bool was_refused, met_debugger, saw_foreign_code;

	/* The sampler changes the list under the lock, and reads it without. */
	pthread_mutex_t lock;
	ARRAY(struct pending_stop) pending;
};

static void emit(struct ptrace_source *source, const struct watched_thread *thread,
		 struct event event)
{
	event.pid = (uint32_t)thread->process->pid;
	event.tid = (uint32_t)thread->tid;
	source_enqueue(source->queue, &event);
}

static uint64_t gain(uint64_t before, uint64_t after)
{
	return after > before ? after - before : 0;
}

/* In wall time, a thread that is ready to run counts as running. Returns whether it has run. */
static bool advance(struct ptrace_source *source, struct account *account,
		    struct thread_clock clock)
{
	account->owed_ns += gain(account->clock.running_ns, clock.running_ns);
	if (source->wants_waits)
		account->owed_ns += gain(account->clock.ready_ns, clock.ready_ns);
	bool ran = clock.slices != account->clock.slices ||
		   clock.running_ns != account->clock.running_ns;
	account->clock = clock;
	return ran || !source->watch.has_clocks;
}

/* A wait lasts until now, but for the time that the thread is known to have run. */
static void end_wait(struct ptrace_source *source, struct watched_thread *thread, uint64_t now_ns)
{
	struct account *account = thread->user;
	if (!account->waiting)
		return;
	account->waiting = false;
	account->settled_ns += gain(account->owed_ns, gain(account->settled_ns, now_ns));
	emit(source, thread, (struct event){EVENT_SWITCH, .time_ns = account->settled_ns});
}

static uint64_t settle_running_time(struct account *account, uint64_t now_ns)
{
	uint64_t unsettled_ns = gain(account->settled_ns, now_ns);
	uint64_t length_ns = account->owed_ns < unsettled_ns ? account->owed_ns : unsettled_ns;
	account->settled_ns += length_ns;
	account->owed_ns -= length_ns;
	return length_ns;
}

static struct thread_details refresh(struct ptrace_source *source, struct watched_thread *thread,
				     uint64_t time_ns)
{
	const struct arch *arch = arch_native();
	const struct registers *registers = &source->capture.registers;
	bool known = arch && registers_has(registers, arch->pc);
	return watch_refresh(&source->watch, thread, known ? registers->value[arch->pc] : 0,
			     known ? registers->value[arch->sp] : 0, time_ns);
}

static void sample_blocked(struct ptrace_source *source, struct watched_thread *thread)
{
	struct account *account = thread->user;
	struct event event = {EVENT_SAMPLE, .time_ns = account->settled_ns};
	struct thread_details details = refresh(source, thread, event.time_ns);
	event.sample = thread_capture_sample(&source->capture, thread->tid, details.stack_bytes);
	event.sample.state = SAMPLE_WAIT_BEGINS;
	account->waiting =
		thread_capture_still_blocked(&source->capture, thread->process->pid, thread->tid);
	if (account->waiting)
		emit(source, thread, event);
}

static void sample_stopped(struct ptrace_source *source, const struct pending_stop *stop)
{
	struct watched_thread *thread = stop->thread;
	struct account *account = thread->user;
	uint64_t now_ns = self_now_ns(), slices_before = account->clock.slices;
	struct thread_clock clock;
	if (stop->hold.tid != thread->tid || !watch_clock(&source->watch, thread, &clock))
		return;
	/* The clocks stand still while we hold the thread, but it was not blocked. */
	uint64_t owed_at_least_ns = account->owed_ns + now_ns - stop->asked_ns;
	advance(source, account, clock);
	if (source->wants_waits)
		account->owed_ns += gain(account->owed_ns, owed_at_least_ns);
	source->saw_foreign_code |= !tracer_registers(&stop->hold, &source->capture.registers);

	end_wait(source, thread, now_ns);
	struct event event = {EVENT_SAMPLE,
			      .time_ns = source->wants_waits ? account->settled_ns : now_ns};
	struct thread_details details = refresh(source, thread, event.time_ns);
	bool has_slept = details.sleeps != account->sleeps + 1;
	account->sleeps = details.sleeps;
	account->stopped_at = clock;
	/* Just woken and still without a processor: its CPU time was spent somewhere else. */
	if (!source->wants_waits && has_slept && clock.slices != slices_before &&
	    stop->hold.call != CALL_NONE)
		return;
	if (source->wants_waits && !has_slept)
		account->owed_ns = gain(account->settled_ns, now_ns);

	event.sample = thread_capture_sample(&source->capture, thread->tid, details.stack_bytes);
	event.sample.weight = settle_running_time(account, now_ns);
	if (event.sample.weight)
		emit(source, thread, event);
}

/* On a crowded machine each stop sends the thread to the back of the queue. It is then left to run
 * for a time slice, unless it is so young that it might be gone by then. */
static bool is_starved(const struct ptrace_source *source, const struct account *account)
{
	return account->clock.running_ns > YOUNG_NS &&
	       gain(account->stopped_at.ready_ns, account->clock.ready_ns) > source->interval_ns &&
	       gain(account->stopped_at.running_ns, account->clock.running_ns) < TIME_SLICE_NS;
}

static void ask_to_stop(struct ptrace_source *source, struct watched_thread *thread)
{
	pid_t pid = thread->process->pid;
	struct pending_stop stop = {
		{pid, thread->tid, pid == source->our_child}, thread, self_now_ns()};
	int failure = tracer_hold(&stop.hold);
	if (failure) {
		/* The answer is the same for a thread that has just exited. */
		source->was_refused |= failure == EPERM &&
				       thread_capture_find_blocked(&source->capture, pid,
								   thread->tid) == CAPTURE_DENIED;
		if (failure == EPERM && !source->met_debugger)
			source->met_debugger = tracer_is_anothers(thread->tid);
		return;
	}
	((struct account *)thread->user)->held = true;
	pthread_mutex_lock(&source->lock);
	ARRAY_PUSH(&source->pending, stop);
	pthread_mutex_unlock(&source->lock);
}

/* True when the thread is free again. */
static bool serve_stop(struct ptrace_source *source, struct pending_stop *stop)
{
	enum hold_state state = tracer_poll(&stop->hold);
	if (state != HOLD_STOPPED)
		return state == HOLD_GONE;
	source->short_writes += stop->hold.call == CALL_CUT_SHORT;
	if (!source->stopping)
		sample_stopped(source, stop);
	return tracer_release(&stop->hold);
}

static void serve_stops(struct ptrace_source *source)
{
	for (size_t i = source->pending.count; i-- > 0;) {
		struct pending_stop stop = source->pending.items[i];
		bool is_free = serve_stop(source, &stop);
		((struct account *)stop.thread->user)->held = !is_free;
		pthread_mutex_lock(&source->lock);
		source->pending.items[i] =
			is_free ? source->pending.items[--source->pending.count] : stop;
		pthread_mutex_unlock(&source->lock);
	}
}

static uint64_t first_time_of(const struct ptrace_source *source,
			      const struct watched_thread *thread)
{
	return thread->found_after_ns + gain(thread->found_after_ns, source->context->start_ns);
}

/* Time before the recording is nobody's. A thread that was born during it owes all its time. */
static void open_account(struct ptrace_source *source, struct watched_thread *thread,
			 struct thread_clock clock)
{
	struct account *account = thread->user = mem_zalloc(1, sizeof *account);
	account->running = true;
	account->settled_ns = first_time_of(source, thread);
	if (thread->found_after_ns < source->context->start_ns)
		account->clock = clock;
}

static void look_at(struct ptrace_source *source, struct watched_thread *thread, uint64_t now_ns)
{
	struct account *account = thread->user;
	struct thread_clock clock;
	if (account && account->held)
		return;
	thread->gone = !watch_clock(&source->watch, thread, &clock);
	if (!account)
		open_account(source, thread, clock);
	account = thread->user;
	bool ran = !thread->gone && advance(source, account, clock);
	if (!ran && !account->running && !thread->gone)
		return;

	enum thread_capture_state state =
		thread->gone ? CAPTURE_GONE
			     : thread_capture_find_blocked(&source->capture, thread->process->pid,
							   thread->tid);
	source->was_refused |= state == CAPTURE_DENIED && procfs_is_alive(thread->tid);
	account->running = state == CAPTURE_RUNNING;
	if (account->running && !source->watch.has_clocks)
		account->owed_ns += gain(source->looked_ns, now_ns);
	if (account->running && source->wants_running) {
		if (ran && !is_starved(source, account))
			ask_to_stop(source, thread);
		return;
	}
	end_wait(source, thread, now_ns);
	if (!source->wants_running)
		settle_running_time(account, now_ns);
	if (state == CAPTURE_BLOCKED && source->wants_waits) {
		sample_blocked(source, thread);
		account->running = !account->waiting;
	}
}

static uint64_t own_time_ns(void)
{
	struct timespec time;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* Waits and wall time are dated from where they began, which may be well before this tick. */
static uint64_t earliest_open_time(const struct ptrace_source *source)
{
	uint64_t earliest_ns = source->looked_ns;
	for (size_t i = 0; i < source->watch.threads.count; i++) {
		const struct watched_thread *thread = source->watch.threads.items[i];
		const struct account *account = thread->user;
		uint64_t open_ns = UINT64_MAX;
		if (!account)
			open_ns = first_time_of(source, thread);
		else if (account->waiting)
			open_ns = gain(account->owed_ns, source->looked_ns);
		else if (account->running)
			open_ns = account->settled_ns;
		earliest_ns = open_ns < earliest_ns ? open_ns : earliest_ns;
	}
	return gain(DATING_SLACK_NS, earliest_ns);
}

/* Returns how long to rest at least. */
static uint64_t tick(struct ptrace_source *source)
{
	uint64_t began_ns = own_time_ns(), now_ns = self_now_ns();
	struct watch *watch = &source->watch;
	watch_search(watch, now_ns);
	if (source->wants_waits) {
		uint64_t earliest_ns = earliest_open_time(source);
		watch->mapping_time_ns += gain(watch->mapping_time_ns, earliest_ns);
	}
	for (size_t i = 0; i < watch->threads.count && now_ns >= source->context->start_ns; i++) {
		look_at(source, watch->threads.items[i], self_now_ns());
		/* A thread that has stopped must not wait for a long round to end. */
		if (i % 16 == 15)
			serve_stops(source);
	}
	watch_forget(watch, self_now_ns());
	source->looked_ns = now_ns;
	return (own_time_ns() - began_ns) * REST_FACTOR;
}

static void nap(uint64_t length_ns)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	struct timespec length = source_timespec(length_ns < MAX_NAP_NS ? length_ns : MAX_NAP_NS);
	sigtimedwait(&set, NULL, &length);
}

static void sample_until_stopped(void *context)
{
	struct ptrace_source *source = context;
	worker_hurry();
	uint64_t due_ns = source->looked_ns = self_now_ns();
	while (!source->stopping) {
		if (self_now_ns() >= due_ns) {
			uint64_t rested_ns = tick(source) + self_now_ns();
			due_ns += source->interval_ns;
			due_ns = due_ns > rested_ns ? due_ns : rested_ns;
		}
		nap(gain(self_now_ns(), due_ns));
		serve_stops(source);
	}
	/* Whatever has still not stopped by then is let go by the kernel, as this thread ends. */
	for (due_ns = self_now_ns() + PARTING_NS;
	     source->pending.count && self_now_ns() < due_ns;) {
		nap(MAX_NAP_NS);
		serve_stops(source);
	}
	source->stopped = true;
}

static void collect_the_dead(struct ptrace_source *source)
{
	pthread_mutex_lock(&source->lock);
	for (size_t i = 0; i < source->pending.count; i++)
		tracer_collect_if_dead(&source->pending.items[i].hold);
	pthread_mutex_unlock(&source->lock);
}

static void stop_sampling(struct ptrace_source *source)
{
	source->stopping = true;
	while (source->sampler.running && !source->stopped) {
		collect_the_dead(source);
		usleep(500);
	}
	worker_join(&source->sampler);
}

static void close_source(void *state)
{
	struct ptrace_source *source = state;
	stop_sampling(source);
	watch_release(&source->watch);
	thread_capture_release(&source->capture);
	event_queue_free(source->queue);
	free(source->pending.items);
	pthread_mutex_destroy(&source->lock);
	free(source);
}

static bool can_count(const char *name, struct error *err)
{
	struct perf_named_event event;
	if (!event_name_parse(name, &event, err))
		return false;
	if (event_name_is_clock(&event))
		return true;
	perf_events_allowed(err);
	return error_set(err, "cannot count %s.\n%s", name, err->message);
}

static void *open_source(struct source_context *context, struct error *err)
{
	const struct record_options *options = context->options;
	if (options->event && !can_count(options->event, err))
		return NULL;
	struct recording *recording = context->recording;
	unsigned frequency = source_frequency(options);
	recording->frequency = frequency < MAX_FREQUENCY ? frequency : MAX_FREQUENCY;
	recording->unit = UNIT_NANOSECONDS;
	recording->event = options->wall ? "wall" : options->off_cpu ? "off-cpu" : "cpu-clock";

	struct ptrace_source *source = mem_zalloc(1, sizeof *source);
	source->context = context;
	source->queue = event_queue_new();
	source->watch.sink = event_queue_sink(source->queue);
	source->interval_ns = 1000000000 / recording->frequency;
	source->wants_running = !options->off_cpu;
	source->wants_waits = options->off_cpu || options->wall;
	pthread_mutex_init(&source->lock, NULL);
	return source;
}

static bool attach(void *state, struct error *err)
{
	struct ptrace_source *source = state;
	struct source_context *context = source->context;
	struct error why_no_events = {""};
	perf_events_allowed(&why_no_events);
	for (size_t i = 0; i < context->pids.count; i++) {
		pid_t pid = context->pids.items[i];
		if (!(source->wants_running ? tracer_allowed(pid, err)
					    : thread_capture_allowed(pid, err)))
			return error_set(err,
					 "cannot record: either perf events or ptrace must be "
					 "allowed.\n%s\n%s",
					 why_no_events.message, err->message);
	}
	/* With --root, a launched process is the child of our caller. */
	if (context->launched && waitpid(context->pids.items[0], NULL, WNOHANG) == 0)
		source->our_child = context->pids.items[0];
	source_raise_limit(RLIMIT_NOFILE);
	if (!source_has_spare_fds())
		return error_set(err,
				 "too few file descriptors; raise the limit with `ulimit -n 256`");
	/* While SIGCHLD is ignored, a stop does not send it. */
	signal(SIGCHLD, SIG_DFL);
	watch_start(&source->watch, context, self_now_ns());
	recording_note(context->recording,
		       "Sampled with ptrace, which shows no kernel frames and slows the program a "
		       "little. %s",
		       why_no_events.message);
	if (source->wants_running && !call_repair_works)
		recording_note(
			context->recording,
			"On this processor, ptrace interrupts system calls as Ctrl-Z and "
			"`fg` do: epoll_wait() can fail with EINTR, and large reads and writes "
			"can be short.");
	return true;
}

/* Sampling starts here, since until now a launched process was a copy of ourselves. */
static void collect(void *state)
{
	struct ptrace_source *source = state;
	struct error err;
	if (!source->sampler.running &&
	    !worker_start(&source->sampler, "sampler", sample_until_stopped, source, &err))
		recording_note(source->context->recording, "Nothing was sampled: %s.", err.message);
	collect_the_dead(source);
	event_queue_deliver(source->queue, UINT64_MAX, pipeline_sink(source->context->pipeline));
}

static bool finish(void *state, struct error *err)
{
	(void)err;
	struct ptrace_source *source = state;
	struct recording *recording = source->context->recording;
	stop_sampling(source);
	event_queue_deliver(source->queue, UINT64_MAX, pipeline_sink(source->context->pipeline));
	if (source->was_refused)
		recording_note(
			recording,
			"Some processes are left out, because they are another user's, gained "
			"privileges or forbid being inspected. %s",
			thread_capture_way_to_privilege());
	if (source->met_debugger)
		recording_note(recording,
			       "Some threads are left out, because another program, such "
			       "as a debugger, was tracing them.");
	if (source->short_writes)
		recording_note(
			recording,
			"Sampling made %llu large writes return early, as a signal would. If "
			"the program does not go on to write the rest, record with perf events.",
			(unsigned long long)source->short_writes);
	if (source->saw_foreign_code)
		recording_note(recording, "Some samples have no stack, because ptrace sampling "
					  "cannot unwind 32-bit code or this processor's.");
	return true;
}

const struct source_kind source_ptrace = {open_source, attach, collect, finish, close_source};
