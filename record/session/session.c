#include "record/session/session.h"

#include "core/base/self.h"
#include "record/model/remedies.h"
#include "record/process/procfs.h"
#include "record/sources/async/async_view.h"
#include "record/sources/root/wire.h"
#include "record/sources/timer/sampler_choice.h"

#include <sys/eventfd.h>
#include <unistd.h>

/* Periods start short, so that the names of a short run are looked up while it lasts. */
#define FIRST_PERIOD_NS (20 * NS_PER_MS)
/* What the last period holds is named after the program's exit, while the user waits. */
#define SHORT_PERIOD_NS (250 * NS_PER_MS)
#define PERIOD_NS (1000 * NS_PER_MS)
#define PERIODS_PER_WINDOW 10
/* Cutting periods may take this share of our time. A large heap gets longer ones. */
#define CUT_TIME_DIVISOR 10
/* How long an event may take to reach the pipeline. */
#define LAG_NS (20 * NS_PER_MS)

static const struct source_kind *choose_source(const struct record_options *options,
					       struct error *err)
{
	bool needs_helper = options->sudo_flags && geteuid() != 0;
	/* A command's heap is ours to look into. */
	if (options->heap)
		return needs_helper && options->pids.count ? &source_root_heap : &source_heap;
	if (needs_helper)
		return &source_root;
	return record_is_of_machine(options) ? &source_machine : sampler_choose(options, err);
}

static struct recording_clock read_clocks(void)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return (struct recording_clock){self_now_ns(),
					(uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec};
}

bool session_open(struct session *session, const struct record_options *options, pid_t caller,
		  struct error *err)
{
	struct recording *recording = recording_new(options, err);
	if (!recording)
		return false;
	recording->live = recording->is_period = true;
	recording->clock = read_clocks();
	pthread_mutex_init(&session->lock, NULL);
	worker_init_condition(&session->changed);
	session->context = (struct source_context){options, recording, pipeline_new(recording),
						   .caller = caller};
	if (options->async && !(session->tasks = async_view_open(&session->context, err)))
		return false;
	session->kind = choose_source(options, err);
	session->source = session->kind ? session->kind->open(&session->context, err) : NULL;
	return session->source;
}

static uint64_t add_time(uint64_t time_ns, uint64_t length_ns)
{
	return __builtin_add_overflow(time_ns, length_ns, &time_ns) ? UINT64_MAX : time_ns;
}

/* UINT64_MAX if there is no such length. */
static uint64_t time_after(uint64_t time_ns, uint64_t length_ns)
{
	return length_ns ? add_time(time_ns, length_ns) : UINT64_MAX;
}

bool session_attach(struct session *session, struct error *err)
{
	struct source_context *context = &session->context;
	const struct record_options *options = context->options;
	if (session->tasks && !async_view_attach(session->tasks, err))
		return false;
	context->start_ns = add_time(self_now_ns(), options->delay_ns);
	if (!session->kind->attach(session->source, err))
		return false;
	context->start_ns = context->recording->start_ns =
		add_time(self_now_ns(), options->delay_ns);
	context->recording->is_state = options->heap && options->heap != HEAP_TOTAL;
	session->deadline_ns = time_after(context->start_ns, options->duration_ns);
	session->interval_end_ns = time_after(context->start_ns, options->snapshot_interval_ns);
	session->period_ns = FIRST_PERIOD_NS;
	pipeline_set_window(context->pipeline, context->start_ns, session->deadline_ns);
	return true;
}

/* Periods */

/* Whether each period is written to a file, is kept, or takes a look into the program. */
static bool periods_are_costly(const struct session *session)
{
	const struct record_options *options = session->context.options;
	return options->output || options->save || options->last_ns || session->kind->snapshot ||
	       session->tasks;
}

static uint64_t next_period_length(const struct session *session, uint64_t cut_took_ns)
{
	uint64_t last_ns = session->context.options->last_ns;
	uint64_t longest_ns = periods_are_costly(session) ? PERIOD_NS : SHORT_PERIOD_NS;
	if (last_ns && last_ns / PERIODS_PER_WINDOW < longest_ns)
		longest_ns = last_ns / PERIODS_PER_WINDOW;
	if (session->kind->snapshot && longest_ns < cut_took_ns * CUT_TIME_DIVISOR)
		longest_ns = cut_took_ns * CUT_TIME_DIVISOR;
	return 2 * session->period_ns < longest_ns ? 2 * session->period_ns : longest_ns;
}

static void cut(struct session *session, uint64_t end_ns, enum period_end reason)
{
	struct source_context *context = &session->context;
	uint64_t began_ns = self_now_ns();
	context->snapshot_is_routine = reason == PERIOD_IS_FULL;
	if (session->kind->snapshot && reason != PERIOD_IS_LAST)
		session->kind->snapshot(session->source);
	if (source_is_interrupted(context) && context->recording->is_state &&
	    reason != PERIOD_IS_LAST)
		return;
	/* The last state that is known stands. */
	if (context->has_broken_down && context->recording->is_state) {
		if (reason != PERIOD_IS_LAST)
			return;
		context->recording->is_state = false;
	}
	/* The clock of the day may be set, and goes on while the machine sleeps. */
	context->recording->clock = read_clocks();
	bool takes_all = session->kind->snapshot || reason == PERIOD_IS_LAST;
	struct recording *period = pipeline_cut(context->pipeline, end_ns, takes_all);
	if (session->tasks)
		period = async_view_of(session->tasks, period);
	else if (context->options->wall)
		async_view_suggest(context->recording, period, &session->searched_for_tokio);
	if (period->is_state)
		session->sample_count = period->sample_count;
	keeper_add(session->keeper, period, reason);
	session->period_ns = next_period_length(session, self_now_ns() - began_ns);
}

/* All events up to `settled_ns` are in the pipeline. */
static void cut_what_is_due(struct session *session, uint64_t settled_ns)
{
	const struct recording *open = session->context.recording;
	uint64_t interval_ns = session->context.options->snapshot_interval_ns;
	if (settled_ns <= open->start_ns || settled_ns >= session->deadline_ns)
		return;
	while (settled_ns >= session->interval_end_ns) {
		uint64_t end_ns = session->interval_end_ns;
		session->interval_end_ns = add_time(end_ns, interval_ns);
		/* A snapshot cannot show the past. */
		if (!session->kind->snapshot || settled_ns < session->interval_end_ns)
			cut(session, end_ns, PERIOD_ENDS_INTERVAL);
	}
	uint64_t requested_ns = session->snapshot_requested_ns;
	if (requested_ns && requested_ns <= settled_ns) {
		session->snapshot_requested_ns = 0;
		cut(session, settled_ns, PERIOD_IS_WANTED);
	} else if (settled_ns - open->start_ns >= session->period_ns) {
		cut(session, settled_ns, PERIOD_IS_FULL);
	}
}

static void collect(struct session *session)
{
	const struct source_context *context = &session->context;
	const struct recording *open = context->recording;
	uint64_t settled_ns = self_now_ns() - (session->kind->snapshot ? 0 : LAG_NS);
	session->kind->collect(session->source);
	if (context->settled_ns && context->settled_ns - LAG_NS < settled_ns)
		settled_ns = context->settled_ns - LAG_NS;
	if (!open->is_state)
		session->sample_count = open->earlier.sample_count + open->sample_count;
	session->lost_count = open->earlier.lost_count + open->lost_count;
	if (!session->end_ns)
		cut_what_is_due(session, settled_ns);
}

/* False once it is time to stop. */
static bool rest(struct session *session)
{
	struct timespec until = source_timespec(self_now_ns() + SOURCE_COLLECT_MS * NS_PER_MS);
	pthread_mutex_lock(&session->lock);
	if (!session->end_ns)
		pthread_cond_timedwait(&session->changed, &session->lock, &until);
	pthread_mutex_unlock(&session->lock);
	return !session->end_ns;
}

/* A server that puts itself in the background leaves a recording of its start alone. */
static void note_survivors(const struct source_context *context)
{
	if (context->launched && !context->interrupted && !record_is_of_machine(context->options) &&
	    !procfs_is_alive(context->pids.items[0]) &&
	    pipeline_has_process(context->pipeline, procfs_is_alive))
		remedy_note(context->recording, REMEDY_FOREGROUND,
			    "The command left child processes running, and the rest of their work "
			    "is not recorded.");
}

static bool finish(struct session *session, uint64_t end_ns, struct error *err)
{
	struct source_context *context = &session->context;
	context->end_ns = end_ns;
	pipeline_set_window(context->pipeline, context->start_ns, end_ns);
	if (!session->kind->finish(session->source, err) ||
	    (session->tasks && !async_view_finish(session->tasks, err)))
		return false;
	if (context->has_broken_down && context->settled_ns < end_ns)
		end_ns = context->settled_ns;
	if (!session->kind->snapshot && end_ns > LAG_NS)
		cut_what_is_due(session, end_ns - LAG_NS);
	pipeline_finish(context->pipeline, end_ns);
	note_survivors(context);
	cut(session, end_ns, PERIOD_IS_LAST);
	return true;
}

static void run(void *context)
{
	struct session *session = context;
	do
		collect(session);
	while (!session->context.has_broken_down && rest(session));
	uint64_t end_ns = session->end_ns;
	session->has_result = finish(session, end_ns ? end_ns : self_now_ns(), &session->failure);
	session->is_done = true;
	eventfd_write(session->wake_fd, 1);
}

bool session_start(struct session *session, struct keeper *keeper, int wake_fd, struct error *err)
{
	session->keeper = keeper;
	session->wake_fd = wake_fd;
	return worker_start(&session->worker, "unwind", run, session, err);
}

void session_request_snapshot(struct session *session)
{
	atomic_compare_exchange_strong(&session->snapshot_requested_ns, &(uint64_t){0},
				       self_now_ns());
}

void session_stop(struct session *session, uint64_t end_ns)
{
	pthread_mutex_lock(&session->lock);
	session->end_ns = end_ns;
	pthread_cond_signal(&session->changed);
	pthread_mutex_unlock(&session->lock);
}

bool session_join(struct session *session, struct error *err)
{
	worker_join(&session->worker);
	session->kind->close(session->source);
	session->source = NULL;
	if (!session->has_result)
		*err = session->failure;
	return session->has_result;
}

void session_close(struct session *session)
{
	if (!session->context.recording)
		return;
	if (session->source)
		session->kind->close(session->source);
	async_view_close(session->tasks);
	intmap_release(&session->searched_for_tokio);
	pthread_cond_destroy(&session->changed);
	pthread_mutex_destroy(&session->lock);
	pipeline_free(session->context.pipeline);
	recording_free(session->context.recording);
	free(session->context.environment.items);
	free(session->context.pids.items);
	session->context.recording = NULL;
}
