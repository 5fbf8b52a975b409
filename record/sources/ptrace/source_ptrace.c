/* Samples without perf events, from a thread of ours that looks at the target at each tick. */
#include "record/sources/ptrace/source_ptrace.h"

#include "core/base/self.h"
#include "record/model/remedies.h"
#include "record/model/worker.h"
#include "record/perfdata/event_names.h"
#include "record/sources/perf/perf_plan.h"
#include "record/sources/ptrace/looks.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_FREQUENCY 10000
/* A stop costs far more than a perf event, so threads are stopped less often by default. */
#define STOP_FREQUENCY 397
/* With many threads a tick is slow. We then rest this many times as long as it took. */
#define REST_FACTOR 4
/* Unless a rate is asked for, deep stacks are copied less often. Their size is averaged over many
 * stops, or the rate would follow the program's phases. */
#define INTERVAL_NS_PER_BYTE 6
#define MAX_NAP_NS 20000000u
/* How long a thread that has been asked to stop is waited for, before we end or are suspended. */
#define PARTING_NS 1000000000u
#define NOTABLE_MISS_PERCENT 5
/* The kernel's totals come in hundredths of a second. */
#define NOTABLE_MISS_NS 50000000u

struct request {
	pid_t pid;
	bool adopt;
};

struct ptrace_source {
	struct source_context *context;
	bool only_adopts, has_adopted;
	struct looks looks;
	ARRAY(struct request) requests; /* under the lock of the looks */

	struct worker sampler;
	atomic_bool stopping, stopped;
	pthread_t attacher;
	sigset_t suspensions; /* those that attach() has blocked */

	/* The sampler's. */
	uint64_t tick_count, counted_cpu_ns;
};

static void nap(uint64_t length_ns)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	struct timespec length = source_timespec(least(length_ns, MAX_NAP_NS));
	sigtimedwait(&set, NULL, &length);
}

static void serve_requests(struct ptrace_source *source)
{
	pthread_mutex_lock(&source->looks.lock);
	size_t done = 0;
	for (; done < source->requests.count; done++) {
		struct request request = source->requests.items[done];
		if (request.adopt)
			watch_add(&source->looks.watch, request.pid);
		else if (!looks_dismiss(&source->looks, request.pid))
			break;
	}
	if (done && (source->requests.count -= done))
		memmove(source->requests.items, source->requests.items + done,
			source->requests.count * sizeof *source->requests.items);
	pthread_mutex_unlock(&source->looks.lock);
}

static void tick(struct ptrace_source *source)
{
	struct looks *looks = &source->looks;
	uint64_t now_ns = self_now_ns();
	serve_requests(source);
	if (source->only_adopts && !looks->watch.threads.count)
		return;
	watch_search(&looks->watch, now_ns);
	if (now_ns < looks->start_ns)
		return;
	if (!source->tick_count++)
		watch_cpu_ns(&looks->watch);
	looks_tick(looks, now_ns);
}

/* Ticks are uneven on purpose, so that they cannot fall into step with the program. */
static uint64_t next_interval(const struct ptrace_source *source)
{
	uint64_t interval_ns = source->looks.interval_ns;
	if (source->only_adopts && !source->looks.watch.threads.count)
		return MAX_NAP_NS;
	if (!source->context->options->frequency)
		interval_ns +=
			gain(interval_ns, source->looks.usual_stack_bytes * INTERVAL_NS_PER_BYTE);
	return interval_ns * 3 / 4 + hash_u64(self_now_ns()) % (interval_ns / 2);
}

static void let_all_go(struct looks *looks)
{
	for (uint64_t due_ns = self_now_ns() + PARTING_NS;
	     looks->pending.count && self_now_ns() < due_ns;) {
		nap(MAX_NAP_NS);
		looks_serve_stops(looks);
	}
}

/* Every thread of ours blocks Ctrl-Z, so it takes effect only here, while we hold nobody. If `fg`
 * has come meanwhile, the kernel has dropped it. */
static void allow_suspension(struct ptrace_source *source)
{
	sigset_t pending;
	sigpending(&pending);
	sigandset(&pending, &pending, &source->suspensions);
	if (sigisemptyset(&pending))
		return;
	let_all_go(&source->looks);
	if (source->looks.pending.count)
		return;
	pthread_sigmask(SIG_UNBLOCK, &pending, NULL);
	pthread_sigmask(SIG_BLOCK, &pending, NULL);
}

static void sample_until_stopped(void *context)
{
	struct ptrace_source *source = context;
	struct looks *looks = &source->looks;
	worker_hurry();
	uint64_t due_ns = self_now_ns();
	while (!source->stopping) {
		if (self_now_ns() >= due_ns) {
			uint64_t began_ns = self_thread_cpu_ns();
			due_ns += next_interval(source);
			tick(source);
			uint64_t rest_ns =
				least((self_thread_cpu_ns() - began_ns) * REST_FACTOR, MAX_NAP_NS);
			due_ns += gain(due_ns, self_now_ns() + rest_ns);
		}
		nap(gain(self_now_ns(), due_ns));
		looks_serve_stops(looks);
		allow_suspension(source);
	}
	source->counted_cpu_ns = watch_cpu_ns(&looks->watch);
	/* Whatever has still not stopped by then is let go by the kernel, as this thread ends. */
	let_all_go(looks);
	source->stopped = true;
}

static void stop_sampling(struct ptrace_source *source)
{
	source->stopping = true;
	if (source->sampler.running)
		kill(getpid(), SIGCHLD);
	while (source->sampler.running && !source->stopped) {
		looks_collect_the_dead(&source->looks);
		usleep(500);
	}
	worker_join(&source->sampler);
}

static void close_source(void *state)
{
	struct ptrace_source *source = state;
	stop_sampling(source);
	if (pthread_equal(source->attacher, pthread_self()))
		pthread_sigmask(SIG_UNBLOCK, &source->suspensions, NULL);
	looks_release(&source->looks);
	event_queue_free(source->looks.queue);
	free(source->requests.items);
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

static unsigned frequency_of(const struct record_options *options)
{
	if (!options->frequency && !options->off_cpu)
		return STOP_FREQUENCY;
	return (unsigned)least(source_frequency(options), MAX_FREQUENCY);
}

static struct ptrace_source *new_source(struct source_context *context)
{
	const struct record_options *options = context->options;
	struct ptrace_source *source = mem_zalloc(1, sizeof *source);
	struct looks *looks = &source->looks;
	source->context = context;
	source->attacher = pthread_self();
	sigemptyset(&source->suspensions);
	looks->queue = event_queue_new();
	looks->watch.sink = event_queue_sink(looks->queue);
	looks->interval_ns = 1000000000 / frequency_of(options);
	looks->wants_running = !options->off_cpu;
	looks->wants_waits = options->off_cpu || options->wall;
	pthread_mutex_init(&looks->lock, NULL);
	return source;
}

static void *open_source(struct source_context *context, struct error *err)
{
	const struct record_options *options = context->options;
	struct error why_not = {""};
	if (options->wakers && !perf_events_allowed(&why_not)) {
		error_format(err, 0, "--wakers needs perf events, as root.\n%s", why_not.message);
		return NULL;
	}
	if (options->event && !can_count(options->event, err))
		return NULL;
	struct recording *recording = context->recording;
	recording->frequency = frequency_of(options);
	recording->unit = UNIT_NANOSECONDS;
	recording->event = options->wall ? "wall" : options->off_cpu ? "off-cpu" : "cpu-clock";
	if (options->frequency > MAX_FREQUENCY)
		recording_note(recording, "The rate was lowered to %d Hz, the most for ptrace.",
			       MAX_FREQUENCY);
	return new_source(context);
}

void *source_ptrace_open_idle(struct source_context *context)
{
	struct ptrace_source *source = new_source(context);
	source->only_adopts = true;
	return source;
}

static void send_request(struct ptrace_source *source, struct request request)
{
	pthread_mutex_lock(&source->looks.lock);
	ARRAY_PUSH(&source->requests, request);
	pthread_mutex_unlock(&source->looks.lock);
}

static void note_side_effects(struct ptrace_source *source)
{
	struct recording *recording = source->context->recording;
	const struct looks *looks = &source->looks;
	bool stops_waits = looks->wants_waits && !looks->watch.has_calls;
	if ((looks->wants_running || stops_waits) && !call_repair_works)
		recording_note(
			recording,
			"On this processor, ptrace interrupts system calls as Ctrl-Z and "
			"`fg` do: epoll_wait() can fail with EINTR, and large reads and writes "
			"can be short.");
	if (stops_waits)
		recording_note(recording, "This /proc does not show waits, so they were sampled by "
					  "stops, which can make a timeout run late.");
}

bool source_ptrace_adopt(void *state, pid_t pid)
{
	struct ptrace_source *source = state;
	struct error why_not;
	if (!tracer_allowed(pid, &why_not))
		return false;
	if (!source->has_adopted)
		note_side_effects(source);
	source->has_adopted = true;
	send_request(source, (struct request){pid, true});
	return true;
}

void source_ptrace_dismiss(void *source, pid_t pid)
{
	send_request(source, (struct request){pid, false});
}

static void block_suspensions(struct ptrace_source *source)
{
	static const int signals[] = {SIGTSTP, SIGTTIN, SIGTTOU};
	sigset_t blocked;
	pthread_sigmask(SIG_BLOCK, NULL, &blocked);
	for (size_t i = 0; i < COUNT_OF(signals); i++)
		if (!sigismember(&blocked, signals[i]))
			sigaddset(&source->suspensions, signals[i]);
	pthread_sigmask(SIG_BLOCK, &source->suspensions, NULL);
}

static bool attach(void *state, struct error *err)
{
	struct ptrace_source *source = state;
	struct source_context *context = source->context;
	struct looks *looks = &source->looks;
	struct error why_no_events = {""};
	perf_events_allowed(&why_no_events);
	for (size_t i = 0; i < context->pids.count && !source->only_adopts; i++) {
		pid_t pid = context->pids.items[i];
		if (!(looks->wants_running ? tracer_allowed(pid, err)
					   : thread_capture_allowed(pid, err)))
			return error_set(err,
					 "cannot record: either perf events or ptrace must be "
					 "allowed.\n%s\n%s",
					 why_no_events.message, err->message);
	}
	/* With --root, a launched process is the child of our caller. */
	if (context->launched && context->pids.count &&
	    waitpid(context->pids.items[0], NULL, WNOHANG) == 0)
		looks->our_child = context->pids.items[0];
	source_raise_limit(RLIMIT_NOFILE);
	if (!source_has_spare_fds())
		return error_set(err,
				 "too few file descriptors; raise the limit with `ulimit -n 256`");
	/* While SIGCHLD is ignored, a stop does not send it. */
	signal(SIGCHLD, SIG_DFL);
	block_suspensions(source);
	watch_start(&looks->watch, source->only_adopts ? NULL : context, self_now_ns());
	if (source->only_adopts)
		return true;
	recording_note(context->recording,
		       "Sampled with ptrace, which shows no kernel frames and slows the program a "
		       "little. %s",
		       why_no_events.message);
	note_side_effects(source);
	return true;
}

/* Sampling starts here, since until now a launched process was a copy of ourselves. */
static void collect(void *state)
{
	struct ptrace_source *source = state;
	struct source_context *context = source->context;
	struct error err;
	if (!source->sampler.running) {
		source->looks.start_ns = context->start_ns;
		if (!worker_start(&source->sampler, "sampler", sample_until_stopped, source, &err))
			recording_note(context->recording, "Nothing was sampled: %s.", err.message);
	}
	looks_collect_the_dead(&source->looks);
	event_queue_deliver(source->looks.queue, UINT64_MAX, pipeline_sink(context->pipeline));
}

static void note_closed(struct ptrace_source *source)
{
	const struct source_context *context = source->context;
	const struct pid_list *closed = &source->looks.findings.closed;
	struct pid_list children = {0};
	for (size_t i = 0; i < closed->count; i++) {
		if (pid_list_has(&context->pids, closed->items[i]))
			remedy_note(context->recording, REMEDY_ROOT_AND_ATTACH,
				    "Process %d has gained privileges or forbids being inspected, "
				    "so its samples may be missing.",
				    closed->items[i]);
		else
			ARRAY_PUSH(&children, closed->items[i]);
	}
	char *why = mem_format("they are another user's, or forbid being inspected. %s",
			       thread_capture_way_to_privilege());
	source_note_left_out(context->recording, &children, why);
	free(why);
	free(children.items);
}

static void note_missed_time(struct ptrace_source *source)
{
	const struct look_findings *findings = &source->looks.findings;
	uint64_t counted_ns = source->counted_cpu_ns;
	uint64_t missed_ns = gain(findings->sampled_cpu_ns, counted_ns);
	if (!source->looks.wants_running || missed_ns < NOTABLE_MISS_NS ||
	    missed_ns < counted_ns / 100 * NOTABLE_MISS_PERCENT)
		return;
	struct buffer counted = {0};
	weight_describe(&counted, (double)counted_ns, UNIT_NANOSECONDS, NULL);
	bool is_explained = findings->closed.count || findings->met_debugger;
	remedy_note(source->context->recording, is_explained ? REMEDY_NONE : REMEDY_PERF_EVENTS,
		    "ptrace missed %.0f%% of the %s of CPU time that the kernel counted%s.",
		    100.0 * (double)missed_ns / (double)counted_ns, buffer_string(&counted),
		    is_explained ? ""
				 : ", so short threads, processes and bursts may look too small");
	buffer_release(&counted);
}

static bool finish(void *state, struct error *err)
{
	(void)err;
	struct ptrace_source *source = state;
	struct recording *recording = source->context->recording;
	const struct look_findings *findings = &source->looks.findings;
	stop_sampling(source);
	looks_finish(&source->looks, source->context->end_ns);
	event_queue_deliver(source->looks.queue, UINT64_MAX,
			    pipeline_sink(source->context->pipeline));
	note_closed(source);
	note_missed_time(source);
	if (findings->met_debugger)
		recording_note(recording,
			       "Some threads are left out, because another program, such "
			       "as a debugger, was tracing them.");
	if (findings->short_calls)
		remedy_note(recording, REMEDY_PERF_EVENTS,
			    "Sampling made %llu large writes return early, as a signal would.",
			    (unsigned long long)findings->short_calls);
	if (findings->unprivileged_execs)
		recording_note(
			recording,
			"%llu programs were started just as ptrace held them, and could not be "
			"started again. Any that is set-user-ID ran without its privileges.",
			(unsigned long long)findings->unprivileged_execs);
	if (findings->saw_foreign_code)
		recording_note(recording, "Some samples have no stack, because ptrace sampling "
					  "cannot unwind 32-bit code or this processor's.");
	return true;
}

const struct source_kind source_ptrace = {open_source, attach, collect, finish, close_source};
