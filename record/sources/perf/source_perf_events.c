/* Samples with the kernel's perf events. A thread empties the rings into a queue as they fill, and
 * collect() unwinds from there, so slow unwinding loses nothing. */
#include "core/base/self.h"
#include "record/model/event_queue.h"
#include "record/model/naming.h"
#include "record/model/remedies.h"
#include "record/model/worker.h"
#include "record/perfdata/perf_decode.h"
#include "record/process/procfs.h"
#include "record/sources/perf/perf_plan.h"
#include "record/sources/perf/perf_rings.h"
#include "record/sources/perf/stack_pages.h"
#include "record/sources/perf/wait_probe.h"
#include "record/sources/perf/wakers.h"
#include "record/sources/source.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#define RING_BYTES (16u << 20)
/* How long a record may take from getting its time to appearing in a ring. */
#define SETTLING_NS 10000000u
/* A program that starts threads without pause is left to inheritance after this many rounds. */
#define MAX_ATTACH_ROUNDS 8
/* One that keeps calling exec meanwhile gets as many again, up to this many times. */
#define MAX_EXECS 100
/* Each search for descendants after the first finds those born while we attached to the others. */
#define DESCENDANT_ROUNDS 3

struct counter {
	int fd;
	uint32_t ring;
	bool for_switches;
};

struct perf_source {
	struct source_context *context;
	struct perf_plan plan;
	struct perf_rings rings;
	struct event_queue *queue;
	struct exec_listener execs;
	struct held_files *files;
	struct kernel_functions kernel;
	struct wakers wakers;
	size_t collect_count;

	ARRAY(struct counter) counters;
	struct intmap by_id;	/* indexes `counters`; an inherited counter has the same id */
	struct intmap attached; /* the tids that have counters of their own */
	/* A thread born while we attach may inherit counters and get its own as well, and passes
	 * both on. If there can be one, this has the counter that is listened to for each
	 * slot_of(). */
	bool may_have_doubles;
	struct intmap listened_to;

	struct worker drainer;
	int stop_fd;
	/* Guards the reading of the rings and all that follows. */
	pthread_mutex_t lock;
	struct wait_probe probe;
	uint64_t reported_lost, sampled_weight, exit_count;
	bool throttled;
};

static uint64_t slot_of(uint32_t tid, size_t ring, bool for_switches)
{
	return (uint64_t)tid << 32 | ring << 1 | for_switches;
}

static bool is_doubled(struct perf_source *source, uint32_t tid, uint32_t index)
{
	struct counter counter = source->counters.items[index];
	uint64_t slot = slot_of(tid, counter.ring, counter.for_switches);
	if (intmap_get(&source->listened_to, slot) == INTMAP_NONE)
		intmap_put(&source->listened_to, slot, index);
	return intmap_get(&source->listened_to, slot) != index;
}

/* Takes the queue's events, in order of time. */
static void pass_on(void *context, const struct event *queued)
{
	struct perf_source *source = context;
	struct event event = *queued;
	if (source->context->options->no_children && event.kind != EVENT_LOST &&
	    !pid_list_has(&source->context->pids, (pid_t)event.pid))
		return;
	if (source->may_have_doubles &&
	    (event.kind == EVENT_EXIT || (event.kind == EVENT_COMM && event.comm.exec)))
		for (size_t i = 0; i < 2 * source->rings.all.count; i++)
			intmap_remove(&source->listened_to, slot_of(event.tid, i / 2, i % 2));
	uint32_t index = event.kind == EVENT_SAMPLE
				 ? intmap_get(&source->by_id, event.sample.counter_id)
				 : INTMAP_NONE;
	if (index != INTMAP_NONE && event.sample.state != SAMPLE_WAKES) {
		if (source->may_have_doubles && is_doubled(source, event.tid, index))
			return;
		if (source->counters.items[index].for_switches)
			event.sample.state = SAMPLE_WAIT_BEGINS;
	}
	held_files_pass_on(source->files, &event, pipeline_sink(source->context->pipeline));
}

/* A hardware counter's interrupt comes late, so one that counts user code may find the kernel. */
static void undo_skid(const struct perf_source *source, struct event_sample *sample)
{
	if (source->plan.main.exclude_kernel && !source->plan.samples_switches &&
	    sample->in_kernel) {
		sample->in_kernel = false;
		sample->ip = 0;
		if (sample->register_mask)
			sample->chain_length = 0;
	}
}

static void take_record(void *context, struct span record)
{
	struct perf_source *source = context;
	struct event event;
	if (perf_decode(&source->plan.main, record, &event) != PERF_DECODED_EVENT) {
		struct perf_event_header header;
		memcpy(&header, record.ptr, sizeof header);
		source->throttled |= header.type == PERF_RECORD_THROTTLE;
		return;
	}
	if (event.kind == EVENT_LOST) {
		source->reported_lost += event.lost_count;
	} else if (event.kind == EVENT_SWITCH && source->plan.probes_waits) {
		wait_probe_notice(
			&source->probe,
			(struct wait_candidate){event.pid, event.tid, event.time_ns,
						event.change.out && !event.change.preempted});
	} else if (event.kind == EVENT_EXIT) {
		source->exit_count++;
	} else if (event.kind == EVENT_SAMPLE) {
		if (source->context->options->wakers &&
		    !wakers_interpret(&source->wakers, &event.sample))
			return;
		source->sampled_weight += event.sample.weight;
		undo_skid(source, &event.sample);
	}
	source_enqueue(source->queue, &event);
}

static void drain(struct perf_source *source)
{
	pthread_mutex_lock(&source->lock);
	perf_rings_drain(&source->rings, take_record, source);
	wait_probe_look(&source->probe, event_queue_sink(source->queue));
	pthread_mutex_unlock(&source->lock);
}

static void drain_until_stopped(void *context)
{
	struct perf_source *source = context;
	worker_hurry();
	struct timespec interval = source_timespec(source->plan.interval_ns);
	while (perf_rings_wait(&source->rings, source->stop_fd,
			       source->plan.probes_waits ? &interval : NULL))
		drain(source);
}

static void stop_draining(struct perf_source *source)
{
	if (source->drainer.running)
		eventfd_write(source->stop_fd, 1);
	worker_join(&source->drainer);
}

static void close_counters(struct perf_source *source)
{
	while (source->counters.count)
		close(source->counters.items[--source->counters.count].fd);
}

static void close_source(void *state)
{
	struct perf_source *source = state;
	stop_draining(source);
	exec_listener_release(&source->execs);
	held_files_free(source->files);
	close_counters(source);
	if (source->stop_fd >= 0)
		close(source->stop_fd);
	free(source->counters.items);
	perf_rings_release(&source->rings);
	perf_plan_release(&source->plan);
	event_queue_free(source->queue);
	wait_probe_release(&source->probe);
	kernel_functions_release(&source->kernel);
	intmap_release(&source->attached);
	intmap_release(&source->by_id);
	intmap_release(&source->listened_to);
	pthread_mutex_destroy(&source->lock);
	free(source);
}

static void *open_source(struct source_context *context, struct error *err)
{
	struct perf_source *source = mem_zalloc(1, sizeof *source);
	source->context = context;
	source->queue = event_queue_new();
	source->files = held_files_new();
	source->stop_fd = -1;
	pthread_mutex_init(&source->lock, NULL);
	if (perf_plan_make(&source->plan, context->recording, err) &&
	    (!context->options->wakers ||
	     wakers_plan(&source->wakers, &source->plan.switches, &source->kernel, err)))
		return source;
	close_source(source);
	return NULL;
}

/* Returns 0 or errno. */
static int open_counter(struct perf_source *source, pid_t tid, size_t ring,
			const struct perf_event_attr *kind)
{
	struct perf_placement place = source->plan.placements.items[ring];
	struct perf_event_attr attr = *kind;
	bool for_switches = kind != &source->plan.main;
	if (!for_switches) {
		attr.type = place.type;
		attr.config = place.config;
	}
	attr.disabled = attr.enable_on_exec = source->context->launched;
	int fd = perf_counter_open(&attr, tid, place.cpu);
	if (fd < 0)
		return errno;
	ARRAY_PUSH(&source->counters, (struct counter){fd, (uint32_t)ring, for_switches});
	uint64_t id = 0;
	if (ioctl(fd, PERF_EVENT_IOC_ID, &id) != 0)
		return errno;
	intmap_put(&source->by_id, id, (uint32_t)source->counters.count - 1);
	return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, source->rings.all.items[ring].fd) ? errno : 0;
}

static int open_counters(struct perf_source *source, pid_t tid)
{
	int failure = 0;
	for (size_t ring = 0; !failure && ring < source->rings.all.count; ring++) {
		failure = open_counter(source, tid, ring, &source->plan.main);
		if (!failure && source->plan.samples_switches)
			failure = open_counter(source, tid, ring, &source->plan.switches);
		if (!failure && source->context->options->wakers)
			failure = open_counter(source, tid, ring, &source->wakers.attr);
	}
	return failure;
}

static bool explain_descriptors(struct perf_source *source, struct error *err)
{
	/* Nothing can be listed while the counters hold every descriptor. */
	close_counters(source);
	const struct source_context *context = source->context;
	struct pid_list pids = {0}, tids = {0};
	source_descendants(context, &pids);
	bool has_descendants = pids.count;
	for (size_t i = 0; i < context->pids.count; i++)
		ARRAY_PUSH(&pids, context->pids.items[i]);
	size_t thread_count = 0;
	for (size_t i = 0; i < pids.count; i++)
		thread_count += procfs_threads(pids.items[i], &tids) ? tids.count : 0;
	free(pids.items);
	free(tids.items);
	size_t each = source->rings.all.count *
		      (1 + source->plan.samples_switches + context->options->wakers);
	return error_set(err,
			 "too few file descriptors: each thread takes %zu, and there %s %zu. "
			 "Raise the limit with `ulimit -n %zu`, or add --root%s",
			 each, thread_count == 1 ? "is" : "are", thread_count,
			 (thread_count + thread_count / 8 + 2) * each + SOURCE_SPARE_FDS * 4,
			 has_descendants ? " or --no-children" : "");
}

static bool explain_failure(struct perf_source *source, pid_t pid, int failure, struct error *err)
{
	if (failure == EMFILE || failure == ENFILE)
		return explain_descriptors(source, err);
	if ((failure == EACCES || failure == EPERM) && !thread_capture_process_is_ours(pid, err))
		return false;
	return error_set_errno(err, failure, "cannot sample process %d", pid);
}

/* A thread that calls exec takes over the id of the first one, and may have been born while that
 * had counters on only some processors. This idle counter is not inherited, and so tells whether
 * the id still means the thread that we attached to. Gives -1 if there can be none. */
static int watch_first_thread(struct perf_source *source, pid_t pid)
{
	struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
				       .config = PERF_COUNT_SW_DUMMY,
				       .disabled = 1,
				       .exclude_kernel = 1,
				       .exclude_hv = 1,
				       .use_clockid = 1,
				       .clockid = CLOCK_MONOTONIC};
	int fd = perf_counter_open(&attr, pid, source->plan.placements.items[0].cpu);
	/* Without a ring, a counter always seems to have hung up. */
	if (fd >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, source->rings.all.items[0].fd) != 0) {
		close(fd);
		fd = -1;
	}
	return fd;
}

static bool has_hung_up(int fd)
{
	return fd >= 0 && poll(&(struct pollfd){fd, 0, 0}, 1, 0) > 0;
}

/* Attaching to the threads of one process. */
struct attachment {
	pid_t pid;
	struct pid_list *tids;
	int watch_fd;
	size_t fresh_count; /* in this round */
	bool has_lost_first;
};

/* Returns 0 or errno. */
static int attach_thread(struct perf_source *source, struct attachment *attachment, pid_t tid)
{
	bool is_first = tid == attachment->pid;
	int failure = 0;
	if (is_first && attachment->watch_fd < 0 &&
	    (attachment->watch_fd = watch_first_thread(source, tid)) < 0 && errno == ESRCH)
		failure = ESRCH;
	if (!failure)
		failure = open_counters(source, tid);
	if (!failure && (!is_first || !pid_list_has(attachment->tids, tid)))
		ARRAY_PUSH(attachment->tids, tid);
	/* A first thread that has exited stays in the list until another takes its place, and so is
	 * tried again. */
	if (failure && is_first)
		attachment->has_lost_first = true;
	else
		intmap_put(&source->attached, (uint64_t)tid, 0);
	attachment->fresh_count++;
	return failure == ESRCH || failure == ENOENT ? 0 : failure;
}

/* Threads that are born later inherit the counters, but one born meanwhile may not have. If the
 * process called exec meanwhile, sets `*covered_ns` to a time since which all its threads have had
 * counters. Returns 0 or errno. */
static int attach_threads(struct perf_source *source, pid_t pid, struct pid_list *all,
			  uint64_t *covered_ns)
{
	struct attachment attachment = {pid, all, -1, 1};
	struct pid_list tids = {0};
	int failure = 0, exec_count = 0;
	for (int round = 0;
	     attachment.fresh_count && !failure && round < MAX_ATTACH_ROUNDS * (1 + exec_count);
	     round++) {
		attachment.fresh_count = 0;
		if (!procfs_threads(pid, &tids) && errno != ENOENT && errno != ESRCH)
			failure = errno;
		if (has_hung_up(attachment.watch_fd)) {
			close(attachment.watch_fd);
			attachment.watch_fd = -1;
			intmap_remove(&source->attached, (uint64_t)pid);
			exec_count += exec_count < MAX_EXECS;
		}
		for (size_t i = 0; !failure && i < tids.count; i++) {
			if (intmap_get(&source->attached, (uint64_t)tids.items[i]) != INTMAP_NONE)
				continue;
			source->may_have_doubles |= round > 0;
			failure = attach_thread(source, &attachment, tids.items[i]);
		}
	}
	if (exec_count || attachment.has_lost_first)
		*covered_ns = self_now_ns();
	intmap_put(&source->attached, (uint64_t)pid, 0);
	if (attachment.watch_fd >= 0)
		close(attachment.watch_fd);
	free(tids.items);
	return failure;
}

/* All is dated before the counters could report it in full, so that what they report since then
 * overrides it, even an exec. */
static void describe_process(struct perf_source *source, pid_t pid, const struct pid_list *tids,
			     uint64_t time_ns)
{
	struct event_sink sink = event_queue_sink(source->queue);
	for (size_t i = 0; i < tids->count; i++)
		procfs_emit_name(pid, tids->items[i], time_ns, sink);
	struct buffer text = {0};
	procfs_read_maps(&text, pid);
	struct procfs_mapping mapping;
	for (struct span maps = buffer_span(&text); procfs_next_mapping(&maps, &mapping);)
		if (mapping.executable)
			procfs_emit_mapping(pid, mapping.map, time_ns, sink);
	buffer_release(&text);
}

static void find_waiting_threads(struct perf_source *source, pid_t pid, const struct pid_list *tids)
{
	struct wait_probe probe = {.kernel =
					   source->plan.samples_switches ? &source->kernel : NULL};
	for (size_t i = 0; i < tids->count; i++)
		wait_probe_notice(
			&probe,
			(struct wait_candidate){(uint32_t)pid, (uint32_t)tids->items[i], 0, true});
	wait_probe_look(&probe, event_queue_sink(source->queue));
	wait_probe_release(&probe);
}

/* Returns 0 or errno. */
static int attach_process(struct perf_source *source, pid_t pid)
{
	uint64_t time_ns = self_now_ns();
	struct pid_list tids = {0};
	bool launched = source->context->launched;
	int failure = launched ? open_counters(source, pid)
			       : attach_threads(source, pid, &tids, &time_ns);
	if (!failure && !source_has_spare_fds())
		failure = EMFILE;
	if (!failure && tids.count) {
		describe_process(source, pid, &tids, time_ns);
		if (source->plan.main.context_switch)
			find_waiting_threads(source, pid, &tids);
	}
	free(tids.items);
	return failure;
}

static bool attach_named(struct perf_source *source, pid_t pid, struct error *err)
{
	/* It may be the young child of one that was named before it. */
	source->may_have_doubles |= source->counters.count > 0;
	int failure = attach_process(source, pid);
	if (failure)
		return explain_failure(source, pid, failure, err);
	struct error why_not;
	if (!source->plan.main.context_switch || thread_capture_allowed(pid, &why_not))
		return true;
	if (source->plan.probes_waits)
		return error_set(err, "cannot read the stacks of waiting threads.\n%s",
				 why_not.message);
	if (!source->context->launched)
		recording_note(source->context->recording,
			       "Waits that began before the recording are left out. %s",
			       why_not.message);
	return true;
}

/* One that is closed to us does not cost the user the others. */
static bool attach_descendants(struct perf_source *source, struct error *err)
{
	struct pid_list found = {0}, refused = {0};
	bool ok = true, fresh = true;
	for (int round = 0; ok && fresh && round < DESCENDANT_ROUNDS; round++) {
		fresh = false;
		source_descendants(source->context, &found);
		for (size_t i = 0; ok && i < found.count; i++) {
			pid_t pid = found.items[i];
			if (intmap_get(&source->attached, (uint64_t)pid) != INTMAP_NONE)
				continue;
			fresh = source->may_have_doubles = true;
			int failure = attach_process(source, pid);
			if (failure != EACCES && failure != EPERM)
				ok = !failure || explain_failure(source, pid, failure, err);
			else if (procfs_is_closed(pid))
				ARRAY_PUSH(&refused, pid);
		}
	}
	char *why = mem_format("they are another user's, or forbid being inspected. %s",
			       thread_capture_way_to_privilege());
	source_note_left_out(source->context->recording, &refused, why);
	free(why);
	free(found.items);
	free(refused.items);
	return ok;
}

static bool attach(void *state, struct error *err)
{
	struct perf_source *source = state;
	struct source_context *context = source->context;
	source_raise_limit(RLIMIT_NOFILE);
	source_raise_limit(RLIMIT_MEMLOCK);
	size_t ring_bytes = source->plan.samples_switches ? 2 * RING_BYTES : RING_BYTES;
	if (!perf_rings_open(&source->rings, &source->plan.placements, ring_bytes, err))
		return false;
	perf_plan_fit_rings(&source->plan, context->recording, source->rings.data_bytes);
	source->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (source->stop_fd < 0)
		return error_set_errno(err, errno, "cannot start to record");
	if (!worker_start(&source->drainer, "drain", drain_until_stopped, source, err))
		return false;
	for (size_t i = 0; i < context->pids.count; i++)
		if (!attach_named(source, context->pids.items[i], err))
			return false;
	if (!attach_descendants(source, err))
		return false;
	pipeline_report_holes(context->pipeline, stack_pages_map);
	if (context->launched)
		exec_listener_start(&source->execs, &source->plan.placements,
				    context->pids.items[0], source->files);

	struct recording *recording = context->recording;
	if (!source->plan.main.exclude_kernel && !context->caller)
		naming_prepare(recording->naming,
			       catalogue_kernel(recording->catalogue, &recording->kernel));
	return true;
}

/* The kernel takes the counters off a process that gains privileges, and does not say so. */
static void check_still_open(struct perf_source *source)
{
	const struct source_context *context = source->context;
	pid_t pid = context->pids.items[source->collect_count++ % context->pids.count];
	if (procfs_is_closed(pid))
		remedy_note(context->recording, REMEDY_ROOT_AND_ATTACH,
			    "Process %d has gained privileges or forbids being inspected, so its "
			    "samples may be missing.",
			    pid);
}

static void collect(void *state)
{
	struct perf_source *source = state;
	check_still_open(source);
	uint64_t settled_ns = self_now_ns() - SETTLING_NS;
	drain(source);
	source_deliver(source->context, source->queue, settled_ns,
		       (struct event_sink){pass_on, source});
}

/* A ring tells of a loss only with its next record, and after the last loss none may come. */
static void read_totals(struct perf_source *source)
{
	uint64_t counted = 0, lost = 0;
	for (size_t i = 0; i < source->counters.count; i++) {
		uint64_t value_and_lost[2] = {0};
		if (read(source->counters.items[i].fd, value_and_lost, sizeof value_and_lost) > 0) {
			counted += value_and_lost[0];
			lost += value_and_lost[1];
		}
	}
	perf_plan_note_gaps(&source->plan, source->context->recording,
			    (struct perf_totals){lost ? 0 : counted, source->sampled_weight,
						 source->exit_count});
	if (lost > source->reported_lost)
		event_queue_add(source->queue,
				&(struct event){EVENT_LOST, .time_ns = self_now_ns(),
						.lost_count = lost - source->reported_lost});
}

static bool finish(void *state, struct error *err)
{
	(void)err;
	struct perf_source *source = state;
	for (size_t i = 0; i < source->counters.count; i++)
		ioctl(source->counters.items[i].fd, PERF_EVENT_IOC_DISABLE, 0);
	stop_draining(source);
	drain(source);
	read_totals(source);
	source_deliver(source->context, source->queue, UINT64_MAX,
		       (struct event_sink){pass_on, source});
	if (source->throttled)
		remedy_note(source->context->recording, REMEDY_LOWER_RATE,
			    "The kernel paused sampling at times, because it took too long.");
	return true;
}

const struct source_kind source_perf_events = {open_source, attach, collect, finish, close_source};
