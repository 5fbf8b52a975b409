#include "record/sources/timer/timer_feed.h"

#include "core/base/self.h"
#include "record/model/remedies.h"
#include "record/process/procfs.h"
#include "record/runtime/timer/timer_channel.h"
#include "record/sources/timer/timer_fit.h"

#include <errno.h>
#include <signal.h>

/* Reading a process's mappings, when its code has not grown, takes one part in so many of time. */
#define READING_SHARE 200
#define MIN_ASKING_INTERVAL_NS 1000000000u

/* A process tells its mappings when it starts, and before it takes any away. What it has added in
 * between is read from outside, since opening a file inside would disturb its descriptors. So
 * mappings are learnt after the samples that need them, and are dated back. */
struct timer_process {
	uint32_t pid;
	bool is_sampled, is_gone, has_new_samples;
	uint64_t paused_clock_ns; /* UINT64_MAX if it is not known */
	struct pid_list tids;	  /* of its other threads that have a name */
	struct known_mappings mappings;
	uint64_t described_ns; /* the mappings that we know were all there were until then */
	uint64_t code_kib, next_reading_ns;
	struct buffer maps; /* read from outside; emptied if the process tells us anything newer */
};

struct timer_feed {
	struct source_context *context;
	struct event_queue *queue;
	struct channel_reader *reader;
	struct roster *roster;
	ARRAY(struct timer_process) processes;
	struct intmap by_pid;
	struct intmap name_hashes; /* by tid */
	struct intmap traced_from; /* by pid: its CPU time in ms when ptrace took it */
	struct buffer text;
	uint64_t sampled_ns, lost_count, last_asked_ns;
	bool has_news;
};

static struct timer_settings *settings_of(const struct timer_feed *feed)
{
	return (struct timer_settings *)channel_reader_memory(feed->reader)->settings;
}

struct timer_feed *timer_feed_open(struct source_context *context, uint64_t interval_ns,
				   struct event_queue *queue, struct held_files *files,
				   struct error *err)
{
	struct timer_feed *feed = mem_zalloc(1, sizeof *feed);
	*feed = (struct timer_feed){context, queue, channel_reader_open(-1, err), roster_new()};
	if (!feed->reader || !channel_reader_add_environment(feed->reader, TIMER_LIBRARY,
							     &context->environment, err)) {
		timer_feed_close(feed);
		return NULL;
	}
	settings_of(feed)->interval_ns = interval_ns;
	settings_of(feed)->clock = TIMER_CLOCK;
	if (interval_ns == timer_interval_ns(0))
		settings_of(feed)->tick_ns = 1000000000 / timer_highest_frequency();
	channel_reader_hold_files(feed->reader, files);
	return feed;
}

static void release_process(struct timer_process *process)
{
	known_mappings_release(&process->mappings);
	buffer_release(&process->maps);
	free(process->tids.items);
}

void timer_feed_close(struct timer_feed *feed)
{
	if (!feed)
		return;
	channel_reader_close(feed->reader);
	roster_free(feed->roster);
	for (size_t i = 0; i < feed->processes.count; i++)
		release_process(&feed->processes.items[i]);
	free(feed->processes.items);
	intmap_release(&feed->by_pid);
	intmap_release(&feed->name_hashes);
	intmap_release(&feed->traced_from);
	buffer_release(&feed->text);
	free(feed);
}

static struct timer_process *find_process(const struct timer_feed *feed, uint32_t pid)
{
	uint32_t index = intmap_get(&feed->by_pid, pid);
	return index == INTMAP_NONE ? NULL : &feed->processes.items[index];
}

static void add_event(struct timer_feed *feed, struct event event)
{
	source_enqueue(feed->queue, &event);
}

static void end_thread(struct timer_feed *feed, uint32_t pid, uint32_t tid, uint64_t time_ns)
{
	intmap_remove(&feed->name_hashes, tid);
	add_event(feed, (struct event){EVENT_EXIT, pid, tid, time_ns, .parent = {pid, pid}});
}

/* Threads that an exit or an exec takes with it do not say that they end. */
static void end_other_threads(struct timer_feed *feed, struct timer_process *process,
			      uint64_t time_ns)
{
	while (process->tids.count)
		end_thread(feed, process->pid, (uint32_t)process->tids.items[--process->tids.count],
			   time_ns);
}

static void on_thread_ended(struct timer_feed *feed, struct timer_process *process,
			    const struct channel_record *record)
{
	for (size_t i = 0; i < process->tids.count; i++)
		if (process->tids.items[i] == (pid_t)record->tid)
			process->tids.items[i] = process->tids.items[--process->tids.count];
	end_thread(feed, record->pid, record->tid, record->time_ns);
}

/* Records */

static void name_thread(struct timer_feed *feed, struct timer_process *process,
			const struct channel_record *record, struct span name)
{
	uint32_t hash = (uint32_t)hash_bytes(name) / 2;
	if (intmap_get(&feed->name_hashes, record->tid) == hash)
		return;
	if (record->tid != record->pid &&
	    intmap_get(&feed->name_hashes, record->tid) == INTMAP_NONE)
		ARRAY_PUSH(&process->tids, (pid_t)record->tid);
	intmap_put(&feed->name_hashes, record->tid, hash);
	add_event(feed, (struct event){EVENT_COMM, record->pid, record->tid, record->time_ns,
				       .comm = {name}});
}

static void on_start(struct timer_feed *feed, const struct channel_record *record)
{
	uint32_t pid = record->pid, parent = (uint32_t)record->value;
	struct timer_process *process = find_process(feed, pid);
	struct timer_process fresh = {pid, .described_ns = record->time_ns};
	if (process)
		end_other_threads(feed, process, record->time_ns);
	if (process && parent)
		end_thread(feed, pid, pid, record->time_ns);
	if (process) {
		/* An exec by system call is not announced, and the thread's clock goes on. */
		if (!parent)
			fresh.paused_clock_ns =
				process->is_sampled ? UINT64_MAX : process->paused_clock_ns;
		release_process(process);
		*process = fresh;
	} else {
		intmap_put(&feed->by_pid, pid, (uint32_t)feed->processes.count);
		ARRAY_PUSH(&feed->processes, fresh);
	}
	intmap_remove(&feed->name_hashes, pid);
	if (parent)
		add_event(feed, (struct event){EVENT_FORK, pid, pid, record->time_ns,
					       .parent = {parent, parent}});
	else
		add_event(feed, (struct event){EVENT_COMM, pid, pid, record->time_ns,
					       .comm = {SPAN(FRAME_UNKNOWN), true}});
}

static void describe(struct timer_feed *feed, struct timer_process *process, struct span maps,
		     uint64_t time_ns)
{
	known_mappings_update(&process->mappings, process->pid, maps, process->described_ns,
			      event_queue_sink(feed->queue));
	process->described_ns = time_ns;
	process->has_new_samples = false;
	process->maps.len = 0;
}

static bool is_wanted(const struct timer_feed *feed, uint32_t pid)
{
	return !feed->context->options->no_children ||
	       pid_list_has(&feed->context->pids, (pid_t)pid);
}

static void add_sample(struct timer_feed *feed, const struct channel_record *record,
		       struct event_sample sample)
{
	feed->sampled_ns += sample.weight;
	if (is_wanted(feed, record->pid))
		add_event(feed, (struct event){EVENT_SAMPLE, record->pid, record->tid,
					       record->time_ns, .sample = sample});
}

static void on_sample(struct timer_feed *feed, struct timer_process *process,
		      const struct timer_sample *taken)
{
	struct event_sample sample = {.weight = taken->record.value};
	if (!channel_record_stack(&taken->record, &taken->stack, &sample))
		return;
	name_thread(feed, process, &taken->record,
		    (struct span){taken->thread_name,
				  strnlen(taken->thread_name, sizeof taken->thread_name)});
	add_sample(feed, &taken->record, sample);
	process->has_new_samples = true;
}

/* The kernel and the loader have started the program, before it could have a timer. */
static void on_resumed(struct timer_feed *feed, struct timer_process *process,
		       const struct channel_record *record)
{
	process->is_sampled = true;
	name_thread(feed, process, record, channel_record_text(record));
	uint64_t until_ns = record->value, traced_ms = intmap_get(&feed->traced_from, process->pid);
	if (traced_ms != INTMAP_NONE && traced_ms * NS_PER_MS < until_ns)
		until_ns = traced_ms * NS_PER_MS;
	if (until_ns > process->paused_clock_ns)
		add_sample(feed, record,
			   (struct event_sample){.weight = until_ns - process->paused_clock_ns});
	process->paused_clock_ns = UINT64_MAX;
}

static void on_record(struct timer_feed *feed, const struct channel_record *record)
{
	struct timer_process *process = find_process(feed, record->pid);
	feed->has_news |= record->kind == CHANNEL_EXEC || record->kind == CHANNEL_SPAWNED ||
			  record->kind == TIMER_PAUSED;
	if (record->kind == CHANNEL_START && record->pid) {
		on_start(feed, record);
	} else if (!process) {
		return;
	} else if (record->kind == TIMER_SAMPLE) {
		on_sample(feed, process, (const struct timer_sample *)record);
	} else if (record->kind == CHANNEL_MAPPINGS) {
		describe(feed, process, channel_record_text(record), record->time_ns);
	} else if (record->kind == TIMER_RESUMED) {
		on_resumed(feed, process, record);
	} else if (record->kind == TIMER_PAUSED) {
		/* If two threads try at once, it is not known whose clock will go on. */
		process->paused_clock_ns = process->is_sampled ? record->value : UINT64_MAX;
		process->is_sampled = false;
		process->maps.len = 0;
	} else if (record->kind == TIMER_THREAD_ENDED && record->tid != record->pid) {
		on_thread_ended(feed, process, record);
	}
}

static void read_batch(struct timer_feed *feed)
{
	struct channel_batch batch = channel_reader_take(feed->reader);
	roster_translate(feed->roster, batch);
	for (const struct channel_record *record; (record = channel_next_record(&batch));)
		on_record(feed, record);
}

/* Rounds */

static void read_maps(struct timer_feed *feed, struct timer_process *process)
{
	uint64_t start_ns = self_now_ns();
	procfs_read(&feed->text, "/proc/%u/status", process->pid);
	uint64_t code_kib = procfs_field_number(buffer_span(&feed->text), "VmLib");
	if (code_kib == process->code_kib && start_ns < process->next_reading_ns)
		return;
	process->code_kib = code_kib;
	if (!procfs_read_maps(&process->maps, (pid_t)process->pid) && errno == EACCES &&
	    start_ns - feed->last_asked_ns > MIN_ASKING_INTERVAL_NS) {
		feed->last_asked_ns = start_ns;
		channel_reader_memory(feed->reader)->mappings_wanted++;
	}
	process->next_reading_ns = start_ns + READING_SHARE * (self_now_ns() - start_ns);
}

static void retire(struct timer_feed *feed, struct timer_process *process, uint64_t time_ns)
{
	end_other_threads(feed, process, time_ns);
	end_thread(feed, process->pid, process->pid, time_ns);
	roster_forget(feed->roster, process->pid);
	intmap_remove(&feed->by_pid, process->pid);
	release_process(process);
	*process = feed->processes.items[--feed->processes.count];
	if (process != &feed->processes.items[feed->processes.count])
		intmap_put(&feed->by_pid, process->pid,
			   (uint32_t)(process - feed->processes.items));
}

/* A process says that it is about to exec or to close a library. So what was read from outside
 * holds for the samples before, unless the second batch has such a record. */
uint64_t timer_feed_read(struct timer_feed *feed)
{
	uint64_t now_ns = self_now_ns();
	read_batch(feed);
	for (size_t i = 0; i < feed->processes.count; i++) {
		struct timer_process *process = &feed->processes.items[i];
		process->is_gone = kill((pid_t)process->pid, 0) != 0 && errno == ESRCH;
		if (process->has_new_samples && process->is_sampled && !process->is_gone)
			read_maps(feed, process);
	}
	read_batch(feed);
	for (size_t i = feed->processes.count; i-- > 0;) {
		struct timer_process *process = &feed->processes.items[i];
		if (process->maps.len)
			describe(feed, process, buffer_span(&process->maps), now_ns);
		if (process->is_gone)
			retire(feed, process, self_now_ns());
	}
	uint64_t lost_count = channel_reader_memory(feed->reader)->lost_count;
	if (lost_count > feed->lost_count)
		add_event(feed, (struct event){EVENT_LOST, .time_ns = now_ns,
					       .lost_count = lost_count - feed->lost_count});
	feed->lost_count = lost_count;
	return now_ns;
}

bool timer_feed_samples(const struct timer_feed *feed, pid_t pid)
{
	const struct timer_process *process = find_process(feed, (uint32_t)pid);
	return process && process->is_sampled;
}

void timer_feed_set_traced(struct timer_feed *feed, pid_t pid, bool is_traced)
{
	intmap_remove(&feed->traced_from, (uint64_t)pid);
	if (!is_traced)
		return;
	procfs_read(&feed->text, "/proc/%d/schedstat", pid);
	uint64_t used_ns = procfs_schedule(buffer_span(&feed->text)).running_ns;
	intmap_put(&feed->traced_from, (uint64_t)pid,
		   (uint32_t)(used_ns / NS_PER_MS % INTMAP_NONE));
}

bool timer_feed_take_news(struct timer_feed *feed)
{
	bool had_news = feed->has_news;
	feed->has_news = false;
	return had_news;
}

struct roster *timer_feed_roster(const struct timer_feed *feed)
{
	return feed->roster;
}

uint64_t timer_feed_sampled_ns(const struct timer_feed *feed)
{
	return feed->sampled_ns;
}

void timer_feed_note_faults(const struct timer_feed *feed)
{
	struct recording *recording = feed->context->recording;
	uint32_t refused_count = settings_of(feed)->refused_count;
	if (refused_count)
		remedy_note(recording, REMEDY_SAMPLER_PTRACE,
			    "%u of the threads could not have a timer, for want of memory or of "
			    "`ulimit -i`.",
			    refused_count);
	if (channel_reader_is_damaged(feed->reader))
		recording_note(recording, "The program overwrote the profiler's memory, so what it "
					  "did after that is missing.");
}
