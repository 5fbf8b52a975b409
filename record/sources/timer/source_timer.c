/* Samples a command from within, on each thread's CPU-time timer. It needs no privilege, stops no
 * thread and interrupts no call. The processes that it cannot enter are handed to ptrace. */
#include "core/base/self.h"
#include "record/model/remedies.h"
#include "record/process/descendants.h"
#include "record/process/procfs.h"
#include "record/sources/perf/perf_plan.h"
#include "record/sources/ptrace/source_ptrace.h"
#include "record/sources/timer/timer_feed.h"
#include "record/sources/timer/timer_fit.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

/* Searching for processes without a timer takes one part in so many of the time. */
#define SEARCHING_SHARE 100
#define IDLE_SEARCH_INTERVAL_NS 1000000000u
/* A dynamic program that has not started its timer by then is not going to. */
#define START_UP_NS 100000000u
#define NOTABLE_PERCENT 8
/* Chance alone does not make the samples fall short by so many standard errors. */
#define NOTABLE_ERRORS 3
#define CLOCK_GRAIN_NS 20000000
/* In a stat file, counted from the end of the name: utime, stime, cutime and cstime. */
#define FIRST_TIME_FIELD 12
#define TIME_FIELD_COUNT 4

/* A descendant that has no timer. */
struct outsider {
	pid_t pid;
	uint64_t since_ns;
	bool was_offered, is_adopted;
};

struct timer_source {
	struct source_context *context;
	struct event_queue *queue;
	struct held_files *files;
	struct timer_feed *feed;

	void *ptrace;
	bool ptrace_has_failed;
	ARRAY(struct outsider) outsiders;
	struct intmap ever_adopted;
	uint64_t last_search_ns, search_cost_ns;
	bool has_news;
};

static void close_source(void *state)
{
	struct timer_source *source = state;
	source_ptrace.close(source->ptrace);
	timer_feed_close(source->feed);
	held_files_free(source->files);
	event_queue_free(source->queue);
	free(source->outsiders.items);
	intmap_release(&source->ever_adopted);
	free(source);
}

static void *open_source(struct source_context *context, struct error *err)
{
	struct recording *recording = context->recording;
	unsigned wanted = context->options->frequency;
	unsigned most = timer_highest_frequency();
	recording->unit = UNIT_NANOSECONDS;
	recording->event = "cpu-clock";
	recording->frequency = wanted && wanted < most ? wanted : most;
	struct error why_no_events;
	if (context->options->sampler == SAMPLER_AUTO)
		recording_note(recording,
			       "Sampled with CPU timers, which show no kernel frames. %s",
			       perf_events_allowed(&why_no_events)
				       ? "Perf events need more locked memory: raise `ulimit -l`."
				       : why_no_events.message);
	if (wanted > most)
		remedy_note(recording, REMEDY_SAMPLER_PTRACE,
			    "The rate is %u Hz, since CPU timers fire only at this kernel's tick.",
			    most);

	struct timer_source *source = mem_zalloc(1, sizeof *source);
	source->context = context;
	source->queue = event_queue_new();
	source->ptrace = source_ptrace_open_idle(context);
	source->files = held_files_new();
	source->feed = timer_feed_open(context, timer_interval_ns(wanted), source->queue,
				       source->files, err);
	if (source->feed)
		return source;
	close_source(source);
	return NULL;
}

static bool attach(void *state, struct error *err)
{
	struct timer_source *source = state;
	source->ptrace_has_failed = !source_ptrace.attach(source->ptrace, err);
	return true;
}

/* Processes without a timer */

static bool adopt(struct timer_source *source, pid_t pid)
{
	if (source->ptrace_has_failed || !source_ptrace_adopt(source->ptrace, pid))
		return false;
	intmap_put(&source->ever_adopted, (uint64_t)pid, 0);
	timer_feed_set_traced(source->feed, pid, true);
	return true;
}

static void consider(struct timer_source *source, pid_t pid, uint64_t now_ns)
{
	size_t at = 0;
	while (at < source->outsiders.count && source->outsiders.items[at].pid != pid)
		at++;
	if (at == source->outsiders.count)
		ARRAY_PUSH(&source->outsiders, (struct outsider){pid, now_ns});
	struct outsider *outsider = &source->outsiders.items[at];
	char program[32];
	snprintf(program, sizeof program, "/proc/%d/exe", pid);
	struct error ignored;
	if (outsider->was_offered ||
	    (now_ns - outsider->since_ns < START_UP_NS && timer_fits_file(program, &ignored)))
		return;
	outsider->was_offered = true;
	outsider->is_adopted = adopt(source, pid);
}

static void drop_former_outsiders(struct timer_source *source)
{
	for (size_t i = source->outsiders.count; i-- > 0;) {
		struct outsider outsider = source->outsiders.items[i];
		bool has_timer = timer_feed_samples(source->feed, outsider.pid);
		if (has_timer && outsider.is_adopted)
			source_ptrace_dismiss(source->ptrace, outsider.pid);
		if (!has_timer && procfs_is_alive(outsider.pid))
			continue;
		timer_feed_set_traced(source->feed, outsider.pid, false);
		source->outsiders.items[i] = source->outsiders.items[--source->outsiders.count];
	}
}

static void search_outsiders(struct timer_source *source)
{
	const struct source_context *context = source->context;
	uint64_t now_ns = self_now_ns();
	source->has_news |= timer_feed_take_news(source->feed) || source->outsiders.count;
	if (now_ns - source->last_search_ns <
	    (source->has_news ? SEARCHING_SHARE * source->search_cost_ns : IDLE_SEARCH_INTERVAL_NS))
		return;
	struct pid_list found = {0};
	if (!context->options->no_children)
		descendants_find(&context->pids, context->caller, &found);
	ARRAY_PUSH(&found, context->pids.items[0]);
	uint64_t cost_ns = self_now_ns() - now_ns;
	for (size_t i = 0; i < found.count; i++)
		if (!timer_feed_samples(source->feed, found.items[i]))
			consider(source, found.items[i], now_ns);
	free(found.items);
	/* On a busy machine most of it was waiting, so the least is nearest to the truth. */
	if (!source->search_cost_ns || cost_ns < source->search_cost_ns)
		source->search_cost_ns = cost_ns;
	source->last_search_ns = now_ns;
	source->has_news = false;
}

static void pass_on(void *state, const struct event *event)
{
	struct timer_source *source = state;
	held_files_pass_on(source->files, event, pipeline_sink(source->context->pipeline));
}

static void collect(void *state)
{
	struct timer_source *source = state;
	event_queue_deliver(source->queue, timer_feed_read(source->feed),
			    (struct event_sink){pass_on, source});
	drop_former_outsiders(source);
	search_outsiders(source);
	if (!source->ptrace_has_failed)
		source_ptrace.collect(source->ptrace);
}

/* Notes */

static bool was_adopted(void *state, uint32_t pid)
{
	const struct timer_source *source = state;
	return intmap_get(&source->ever_adopted, pid) != INTMAP_NONE;
}

/* With that of the children that it has waited for. */
static uint64_t command_cpu_ns(pid_t pid)
{
	struct buffer text = {0};
	procfs_read(&text, "/proc/%d/stat", pid);
	struct span rest = buffer_span(&text);
	rest = span_drop(rest, span_find_last_char(rest, ')') + 1);
	uint64_t total = 0, ticks;
	for (int field = 1; field < FIRST_TIME_FIELD + TIME_FIELD_COUNT; field++)
		if (span_to_u64(span_cut_word(&rest), &ticks) && field >= FIRST_TIME_FIELD)
			total += ticks;
	buffer_release(&text);
	return total * (1000000000 / (uint64_t)sysconf(_SC_CLK_TCK));
}

static void note_gaps(struct timer_source *source)
{
	const struct source_context *context = source->context;
	if (context->options->no_children)
		return;
	enum remedy remedy = geteuid() ? REMEDY_ROOT : REMEDY_PERF_EVENTS;
	struct buffer names = {0};
	if (roster_list_absent(timer_feed_roster(source->feed), was_adopted, source, &names))
		remedy_note(context->recording, remedy,
			    "Some programs are left out (%s): they are static, setuid or in a "
			    "sandbox, and were too brief or not ours to trace.",
			    buffer_string(&names));
	uint64_t used_ns = command_cpu_ns(context->pids.items[0]);
	uint64_t sampled_ns = timer_feed_sampled_ns(source->feed);
	double missed = 100 * (1 - (double)sampled_ns / (double)(used_ns + 1));
	double tick_ns = 1e9 / context->recording->frequency;
	double by_chance_ns = CLOCK_GRAIN_NS + NOTABLE_ERRORS * sqrt((double)used_ns * tick_ns);
	/* Samples that were lost have a note of their own, and so has ptrace's part. */
	if (!names.len && !source->ever_adopted.count && !context->recording->lost_count &&
	    missed >= NOTABLE_PERCENT && (double)used_ns > (double)sampled_ns + by_chance_ns)
		remedy_note(context->recording, remedy,
			    "%.0f%% of the command's CPU time is in no sample. CPU timers miss the "
			    "exit of a process, threads that are not made by pthread_create(), and "
			    "on a busy machine, part of any work that is shorter than a tick.",
			    missed);
	buffer_release(&names);
}

static bool finish(void *state, struct error *err)
{
	struct timer_source *source = state;
	timer_feed_read(source->feed);
	event_queue_deliver(source->queue, UINT64_MAX, (struct event_sink){pass_on, source});
	timer_feed_note_faults(source->feed);
	note_gaps(source);
	return source->ptrace_has_failed || source_ptrace.finish(source->ptrace, err);
}

const struct source_kind source_timer = {open_source, attach, collect, finish, close_source};
