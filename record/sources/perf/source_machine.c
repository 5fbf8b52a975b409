/* -a, --cpu and --cgroup: one counter on each processor samples whatever runs there. */
#include "core/base/self.h"
#include "record/model/naming.h"
#include "record/model/worker.h"
#include "record/perfdata/perf_decode.h"
#include "record/process/cgroup.h"
#include "record/process/procfs.h"
#include "record/sources/held_files.h"
#include "record/sources/perf/census.h"
#include "record/sources/perf/perf_plan.h"
#include "record/sources/perf/perf_rings.h"
#include "record/sources/perf/stack_pages.h"
#include "record/sources/source.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Rings are emptied by the clock, since with many processors each would wake us in turn. */
#define DRAIN_MS 25
#define MIN_RING_BYTES (1u << 20)
#define MAX_RING_BYTES (16u << 20)
/* A ring has room for the samples of this part of a second. */
#define RING_DIVISOR 8
#define SETTLING_NS 10000000u
/* How often we look for a unit that has come back under another path. */
#define SEARCH_NS 1000000000u

struct address_range {
	uint64_t start, end;
};

struct machine {
	struct source_context *context;
	struct perf_plan plan;
	struct perf_rings rings;
	struct event_queue *queue;
	struct census *census;
	struct held_files *files;
	ARRAY(int) counters;
	/* The kernel's entries for interrupts, hard and soft. */
	struct address_range interrupt_code[2];

	char *cgroup_path;
	ino_t cgroup_inode; /* of the one that the counters follow */
	uint64_t searched_ns;

	struct worker drainer;
	int stop_fd;
	pthread_mutex_t lock; /* guards the reading of the rings */
	bool throttled;
};

static void find_interrupt_code(struct machine *machine)
{
	const struct {
		const char *name;
		uint64_t *addr;
	} wanted[] = {
		{"__irqentry_text_start", &machine->interrupt_code[0].start},
		{"__irqentry_text_end", &machine->interrupt_code[0].end},
		{"__softirqentry_text_start", &machine->interrupt_code[1].start},
		{"__softirqentry_text_end", &machine->interrupt_code[1].end},
	};
	FILE *symbols = fopen("/proc/kallsyms", "re");
	size_t found = 0;
	for (char line[1024];
	     symbols && found < COUNT_OF(wanted) && fgets(line, sizeof line, symbols);) {
		struct span rest = span_trim_end(span_of(line)), addr = span_cut_word(&rest);
		span_cut_word(&rest);
		for (size_t i = 0; i < COUNT_OF(wanted); i++)
			if (span_is(span_trim(rest), wanted[i].name))
				found += span_hex_to_u64(addr, wanted[i].addr);
	}
	if (symbols)
		fclose(symbols);
}

/* A processor with nothing to run is sampled too, for the sake of the interrupts that it serves. */
static bool is_idle(const struct machine *machine, const struct event *event)
{
	for (size_t i = 0; !event->tid && i < event->sample.chain_length; i++)
		for (size_t j = 0; j < COUNT_OF(machine->interrupt_code); j++)
			if (event->sample.chain[i] >= machine->interrupt_code[j].start &&
			    event->sample.chain[i] < machine->interrupt_code[j].end)
				return false;
	return !event->tid;
}

static void take_record(void *context, struct span record)
{
	struct machine *machine = context;
	struct perf_event_header header;
	struct event event;
	memcpy(&header, record.ptr, sizeof header);
	machine->throttled |= header.type == PERF_RECORD_THROTTLE;
	if (perf_decode(&machine->plan.main, record, &event) != PERF_DECODED_EVENT ||
	    (event.kind == EVENT_SAMPLE && is_idle(machine, &event)))
		return;
	if (event.kind == EVENT_MMAP)
		held_files_add_contained(machine->files, event.pid, &event.mmap);
	source_enqueue(machine->queue, &event);
}

static void pass_on(void *context, const struct event *event)
{
	struct machine *machine = context;
	held_files_pass_on(machine->files, event, census_sink(machine->census));
}

static void drain(struct machine *machine)
{
	pthread_mutex_lock(&machine->lock);
	perf_rings_drain(&machine->rings, take_record, machine);
	pthread_mutex_unlock(&machine->lock);
}

static void drain_until_stopped(void *context)
{
	struct machine *machine = context;
	worker_hurry();
	/* Where the rate is not known or too high for the rings, they say when they are filling. */
	uint64_t hertz = machine->context->recording->frequency;
	bool by_clock = hertz && hertz * machine->plan.main.sample_stack_user / RING_DIVISOR <=
					 machine->rings.data_bytes;
	while (by_clock ? poll(&(struct pollfd){machine->stop_fd, POLLIN, 0}, 1, DRAIN_MS) <= 0
			: perf_rings_wait(&machine->rings, machine->stop_fd, NULL))
		drain(machine);
}

static void stop_draining(struct machine *machine)
{
	if (machine->drainer.running)
		eventfd_write(machine->stop_fd, 1);
	worker_join(&machine->drainer);
}

static void close_counters(struct machine *machine)
{
	while (machine->counters.count)
		close(machine->counters.items[--machine->counters.count]);
}

static bool is_chosen(const struct machine *machine, int cpu)
{
	const char *list = machine->context->options->cpus;
	return !list || event_name_lists_cpu(span_of(list), cpu);
}

/* A process maps its code on any processor, so those that are not sampled still report that.
 * `cgroup_fd` may be -1. Returns 0 or errno. */
static int open_counters(struct machine *machine, int cgroup_fd)
{
	for (size_t i = 0; i < machine->rings.all.count; i++) {
		struct perf_placement place = machine->plan.placements.items[i];
		struct perf_event_attr attr = machine->plan.main;
		bool samples = is_chosen(machine, place.cpu);
		attr.size = sizeof attr;
		attr.type = samples ? place.type : PERF_TYPE_SOFTWARE;
		attr.config = samples ? place.config : PERF_COUNT_SW_DUMMY;
		attr.precise_ip = samples ? attr.precise_ip : 0;
		unsigned long flags =
			PERF_FLAG_FD_CLOEXEC | (cgroup_fd >= 0 ? PERF_FLAG_PID_CGROUP : 0);
		int fd = (int)syscall(SYS_perf_event_open, &attr, cgroup_fd, place.cpu, -1, flags);
		if (fd < 0)
			return errno;
		ARRAY_PUSH(&machine->counters, fd);
		if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, machine->rings.all.items[i].fd) != 0)
			return errno;
	}
	return 0;
}

/* Returns 0 or errno. */
static int open_cgroup_counters(struct machine *machine)
{
	struct stat status;
	int fd = open(machine->cgroup_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return errno;
	close_counters(machine);
	int failure = fstat(fd, &status) == 0 ? open_counters(machine, fd) : errno;
	machine->cgroup_inode = failure ? 0 : status.st_ino;
	close(fd);
	return failure;
}

/* A service that is restarted gets a new group, nearly always under the old path. */
static void follow_cgroup(struct machine *machine)
{
	struct stat status;
	struct error ignored;
	if (stat(machine->cgroup_path, &status) == 0) {
		int failure =
			status.st_ino == machine->cgroup_inode ? 0 : open_cgroup_counters(machine);
		if (failure && failure != ENOENT)
			recording_warn(machine->context->recording,
				       "After a restart, %s could not be sampled for a time: %s.",
				       machine->context->options->cgroup, strerror(failure));
	} else if (self_now_ns() - machine->searched_ns > SEARCH_NS) {
		machine->searched_ns = self_now_ns();
		char *path = cgroup_find(machine->context->options->cgroup, &ignored);
		if (path) {
			free(machine->cgroup_path);
			machine->cgroup_path = path;
		}
	}
}

static void close_source(void *state)
{
	struct machine *machine = state;
	stop_draining(machine);
	close_counters(machine);
	if (machine->stop_fd >= 0)
		close(machine->stop_fd);
	free(machine->counters.items);
	free(machine->cgroup_path);
	perf_rings_release(&machine->rings);
	perf_plan_release(&machine->plan);
	event_queue_free(machine->queue);
	census_free(machine->census);
	held_files_free(machine->files);
	pthread_mutex_destroy(&machine->lock);
	free(machine);
}

static bool explain_failure(const struct record_options *options, int failure, struct error *err)
{
	const char *flag = options->cgroup ? "--cgroup" : options->cpus ? "--cpu" : "-a";
	/* The kernel gives groups their perf events only once some controller is in use. */
	if (failure == ENOENT && options->cgroup)
		return error_set(
			err, "--cgroup: the kernel has no perf events for that group; "
			     "`echo +pids >/sys/fs/cgroup/cgroup.subtree_control` turns them on");
	if (failure != EACCES && failure != EPERM)
		return error_set_errno(err, failure, "%s: cannot sample the processors", flag);
	if (geteuid() != 0)
		return error_set(
			err, "%s records other users' processes, which needs privilege: add --root",
			flag);
	return error_set(err,
			 "%s: even root may not sample the processors here. In Docker, add "
			 "`--cap-add PERFMON --cap-add SYS_PTRACE --pid=host`",
			 flag);
}

static bool check_privilege(const struct record_options *options, struct error *err)
{
	struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
				       .config = PERF_COUNT_SW_DUMMY,
				       .disabled = 1,
				       .exclude_kernel = 1};
	int fd = perf_counter_open(&attr, -1, sched_getcpu());
	if (fd < 0)
		return explain_failure(options, errno, err);
	close(fd);
	return true;
}

static bool choose_processors(struct machine *machine, struct error *err)
{
	struct recording *recording = machine->context->recording;
	const struct record_options *options = recording->options;
	unsigned count = 0;
	for (size_t i = 0; i < machine->plan.placements.count; i++)
		count += is_chosen(machine, machine->plan.placements.items[i].cpu);
	recording->processor_count = options->cgroup ? 1 : count;
	machine->plan.main.inherit = 0;
	machine->plan.main.sample_type |= PERF_SAMPLE_CPU;
	return count ||
	       error_set(err, "--cpu %s: none of these processors is online", options->cpus);
}

static void *open_source(struct source_context *context, struct error *err)
{
	const struct record_options *options = context->options;
	struct machine *machine = mem_zalloc(1, sizeof *machine);
	machine->context = context;
	machine->queue = event_queue_new();
	machine->census = census_new(pipeline_sink(context->pipeline));
	machine->files = held_files_new();
	machine->stop_fd = -1;
	pthread_mutex_init(&machine->lock, NULL);
	if (check_privilege(options, err) &&
	    perf_plan_make(&machine->plan, context->recording, err) &&
	    choose_processors(machine, err) &&
	    (!options->cgroup || (machine->cgroup_path = cgroup_find(options->cgroup, err))))
		return machine;
	close_source(machine);
	return NULL;
}

static size_t ring_bytes(const struct machine *machine)
{
	uint64_t hertz = machine->context->recording->frequency;
	size_t bytes = MIN_RING_BYTES;
	while (bytes < MAX_RING_BYTES &&
	       (!hertz || bytes < hertz * machine->plan.main.sample_stack_user / RING_DIVISOR))
		bytes *= 2;
	return bytes;
}

static bool attach(void *state, struct error *err)
{
	struct machine *machine = state;
	struct recording *recording = machine->context->recording;
	source_raise_limit(RLIMIT_NOFILE);
	source_raise_limit(RLIMIT_MEMLOCK);
	if (!machine->cgroup_path)
		find_interrupt_code(machine);
	if (!perf_rings_open(&machine->rings, &machine->plan.placements, ring_bytes(machine), err))
		return false;
	perf_plan_fit_rings(&machine->plan, recording, machine->rings.data_bytes);
	if ((machine->stop_fd = eventfd(0, EFD_CLOEXEC)) < 0)
		return error_set_errno(err, errno, "cannot start to record");
	if (!worker_start(&machine->drainer, "drain", drain_until_stopped, machine, err))
		return false;
	int failure =
		machine->cgroup_path ? open_cgroup_counters(machine) : open_counters(machine, -1);
	if (failure)
		return explain_failure(recording->options, failure, err);
	pipeline_report_holes(machine->context->pipeline, stack_pages_map);
	if (!machine->context->caller)
		naming_prepare(recording->naming,
			       catalogue_kernel(recording->catalogue, &recording->kernel));
	return true;
}

static void collect(void *state)
{
	struct machine *machine = state;
	uint64_t settled_ns = self_now_ns() - SETTLING_NS;
	if (machine->cgroup_path)
		follow_cgroup(machine);
	drain(machine);
	source_deliver(machine->context, machine->queue, settled_ns,
		       (struct event_sink){pass_on, machine});
	census_tidy(machine->census, settled_ns);
}

static bool finish(void *state, struct error *err)
{
	(void)err;
	struct machine *machine = state;
	close_counters(machine);
	stop_draining(machine);
	drain(machine);
	source_deliver(machine->context, machine->queue, UINT64_MAX,
		       (struct event_sink){pass_on, machine});
	if (machine->throttled)
		recording_note(machine->context->recording,
			       "The kernel paused sampling at times, because it took too long. "
			       "Lower the rate with -F.");
	return true;
}

const struct source_kind source_machine = {open_source, attach, collect, finish, close_source};
