#include "record/sources/perf/perf_plan.h"

#include "core/base/self.h"
#include "record/model/remedies.h"
#include "record/process/procfs.h"
#include "record/sources/interval.h"
#include "record/sources/source.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PARANOID_FILE "/proc/sys/kernel/perf_event_paranoid"
/* A record has at most 65,535 bytes, and the kernel shortens the copy to make it fit. */
#define STACK_COPY_BYTES 65528
/* Switches can come a hundred times as often as samples, and each takes its whole slot. */
#define SWITCH_STACK_COPY_BYTES 32768
#define BUSY_NS 100000000
#define ENOUGH_SAMPLES 50
#define TRIAL_NS 3000000
#define TRIAL_PERIOD_CYCLES 200000
#define FORMAT_LOST (1u << 4)

int perf_counter_open(const struct perf_event_attr *attr, pid_t pid, int cpu)
{
	/* The kernel writes to the attribute when it refuses its size. */
	struct perf_event_attr copy = *attr;
	copy.size = sizeof copy;
	return (int)syscall(SYS_perf_event_open, &copy, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

/* Returns 0 or errno. */
static int try_on_self(struct perf_event_attr attr, int cpu)
{
	attr.disabled = 1;
	int fd = perf_counter_open(&attr, 0, cpu);
	if (fd < 0)
		return errno;
	close(fd);
	return 0;
}

static int try_clock(bool with_kernel)
{
	return try_on_self((struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
						    .config = PERF_COUNT_SW_CPU_CLOCK,
						    .exclude_kernel = !with_kernel,
						    .exclude_hv = 1},
			   -1);
}

bool perf_events_see_kernel(void)
{
	return !try_clock(true);
}

bool perf_events_allowed(struct error *why_not)
{
	int failure = try_clock(false);
	if (!failure || failure == EMFILE || failure == ENFILE)
		return true;
	long paranoid = procfs_number(PARANOID_FILE, 0);
	struct buffer status = {0};
	procfs_read(&status, "/proc/self/status");
	bool filtered = procfs_field_number(buffer_span(&status), "Seccomp");
	buffer_release(&status);

	if (paranoid > 2 && failure == EACCES)
		return error_set(
			why_not,
			"Perf events are denied, because kernel.perf_event_paranoid is %ld. "
			"Add --root, or run `sudo sysctl kernel.perf_event_paranoid=2`.",
			paranoid);
	if (filtered)
		return error_set(why_not, "Perf events are denied by a seccomp filter, as in a "
					  "container. In Docker, add `--cap-add PERFMON`.");
	if (failure == EACCES || failure == EPERM)
		return error_set(why_not, "Perf events are denied by a security policy, such as "
					  "SELinux. Try --root.");
	return error_set(why_not,
			 "This kernel has no perf events (%s); it needs CONFIG_PERF_EVENTS.",
			 strerror(failure));
}

static unsigned choose_frequency(struct recording *recording)
{
	unsigned wanted = source_frequency(recording->options);
	long limit = procfs_number("/proc/sys/kernel/perf_event_max_sample_rate", 100000);
	if (wanted <= limit || limit < 1)
		return wanted;
	recording_note(
		recording,
		"The rate was lowered to %ld Hz, which is kernel.perf_event_max_sample_rate.",
		limit);
	return (unsigned)limit;
}

static struct perf_event_attr sampling_attr(const struct recording *recording, bool with_kernel)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
			       PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN,
		.inherit = 1,
		.exclude_kernel = !with_kernel,
		.exclude_callchain_kernel = !with_kernel,
		.exclude_hv = 1,
		.sample_id_all = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
	};
	/* One of the counters needs it, and all their records are laid out alike. */
	if (recording->options->wakers)
		attr.sample_type |= PERF_SAMPLE_RAW;
	if (recording->arch) {
		attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
		attr.sample_regs_user = recording->arch->perf_mask;
		attr.sample_stack_user = STACK_COPY_BYTES;
	}
	return attr;
}

/* The word of bit fields, of which older kernel headers do not name these. */
#define FLAG_BUILD_ID (UINT64_C(1) << 34)
#define FLAG_INHERIT_THREAD (UINT64_C(1) << 35)
typedef uint64_t __attribute__((may_alias)) flags_word;

static flags_word *flags_of(struct perf_event_attr *attr)
{
	return (flags_word *)((char *)attr + offsetof(struct perf_event_attr, read_format) +
			      sizeof attr->read_format);
}

/* Older kernels cannot count a counter's losses (before 6.0), keep it from child processes (before
 * 5.13) or give build ids (before 5.12). */
static void add_newer_features(struct perf_event_attr *attr, bool no_children)
{
	struct perf_event_attr newer = *attr;
	newer.read_format = FORMAT_LOST;
	if (!try_on_self(newer, -1))
		*attr = newer;
	newer = *attr;
	*flags_of(&newer) |= FLAG_BUILD_ID;
	if (!try_on_self(newer, -1))
		*attr = newer;
	newer = *attr;
	*flags_of(&newer) |= FLAG_INHERIT_THREAD;
	if (no_children && !try_on_self(newer, -1))
		*attr = newer;
}

static bool explain_refusal(const struct perf_named_event *event, int failure, struct error *err)
{
	if (failure == ENOENT || failure == EOPNOTSUPP || failure == ENODEV || failure == EINVAL)
		return error_set(
			err,
			"this machine cannot sample %.*s%s; virtual machines often have no "
			"hardware counters. cpu-clock and page-faults work everywhere",
			SPAN_ARG(event->name), event->precision ? " with that precision" : "");
	return error_set_errno(err, failure, "cannot sample %.*s", SPAN_ARG(event->name));
}

static bool place_event(struct perf_plan *plan, const struct perf_named_event *event,
			struct error *err)
{
	struct buffer online = {0};
	if (!procfs_read(&online, "/sys/devices/system/cpu/online"))
		buffer_printf(&online, "0-%ld", sysconf(_SC_NPROCESSORS_ONLN) - 1);
	bool ok = event_name_place(event, PERF_DEVICES_FOLDER, buffer_span(&online),
				   &plan->placements, err);
	buffer_release(&online);

	for (size_t i = 0; ok && i < plan->placements.count; i++) {
		struct perf_placement place = plan->placements.items[i];
		if (i && place.type == plan->main.type && place.config == plan->main.config)
			continue;
		plan->main.type = place.type;
		plan->main.config = place.config;
		int failure = try_on_self(plan->main, place.cpu);
		ok = !failure || explain_refusal(event, failure, err);
	}
	return ok;
}

static bool happens_in_kernel(const struct perf_named_event *event)
{
	return event->kernel_only || event->type == PERF_TYPE_TRACEPOINT ||
	       (event->type == PERF_TYPE_SOFTWARE &&
		(event->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
		 event->config == PERF_COUNT_SW_CPU_MIGRATIONS));
}

/* Samples ourselves for a moment. Gives the cycles in a nanosecond; 0 if the counter never fired,
 * as in some virtual machines; and a negative number if there is no telling. */
static double try_cycles(struct perf_placement place)
{
	struct perf_event_attr attr = {.type = place.type,
				       .config = place.config,
				       .sample_period = TRIAL_PERIOD_CYCLES,
				       .sample_type = PERF_SAMPLE_IP,
				       .read_format = PERF_FORMAT_TOTAL_TIME_RUNNING,
				       .exclude_kernel = 1,
				       .exclude_hv = 1};
	size_t size = 2 * (size_t)getpagesize();
	int fd = perf_counter_open(&attr, 0, -1);
	if (fd < 0)
		return -1;
	struct perf_event_mmap_page *page =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	for (uint64_t end_ns = self_thread_cpu_ns() + TRIAL_NS; self_thread_cpu_ns() < end_ns;)
		for (volatile int i = 0; i < TRIAL_PERIOD_CYCLES / 4; i++)
			continue;
	/* On a hybrid processor, it does not run while we are on the other kind of core. */
	uint64_t count_and_ns[2] = {0};
	bool has_run = read(fd, count_and_ns, sizeof count_and_ns) > 0 &&
		       count_and_ns[1] > TRIAL_NS / 2 && page != MAP_FAILED;
	bool has_fired = has_run && page->data_head;
	if (page != MAP_FAILED)
		munmap(page, size);
	close(fd);
	return has_fired ? (double)count_and_ns[0] / (double)count_and_ns[1] : has_run ? 0 : -1;
}

/* Left to aim at a rate, the kernel starts each thread at a period of one cycle, and so takes many
 * samples that stand for no time. False if the counter is of no use. */
static bool fix_cycles_period(struct perf_plan *plan)
{
	double per_ns = -1;
	for (size_t i = 0; per_ns < 0 && i < plan->placements.count; i++)
		per_ns = try_cycles(plan->placements.items[i]);
	if (per_ns > 0) {
		plan->main.freq = 0;
		plan->main.sample_period = 1 + (uint64_t)(per_ns * (double)plan->interval_ns);
	}
	return per_ns != 0;
}

static bool plan_event(struct perf_plan *plan, struct recording *recording, const char *name,
		       bool with_kernel, struct error *err)
{
	struct perf_named_event event;
	if (!event_name_parse(name, &event, err))
		return false;
	if (!with_kernel && happens_in_kernel(&event))
		return error_set(err,
				 "%s is counted in the kernel, which this user may not "
				 "sample; add --root",
				 name);
	plan->main.exclude_kernel = !with_kernel || event.user_only;
	plan->main.exclude_user = event.kernel_only;
	plan->main.precise_ip = event.precision;
	bool is_clock = event_name_is_clock(&event);
	/* The kernel aims at a rate by guessing periods, and guesses badly for events that come in
	 * bursts. Those that are rare enough are all taken, unless a rate is asked for. */
	bool takes_all =
		happens_in_kernel(&event) && !event.kernel_only && !recording->options->frequency;
	plan->main.freq = !takes_all && !is_clock;
	plan->main.sample_freq = takes_all  ? 1
				 : is_clock ? plan->interval_ns
					    : recording->frequency;
	if (!place_event(plan, &event, err))
		return false;

	recording->event = recording_keep(recording, event.name);
	recording->unit = is_clock ? UNIT_NANOSECONDS : UNIT_EVENTS;
	if (!is_clock && !span_is(event.name, "cycles"))
		recording->frequency = 0;
	plan->counts_time = is_clock;
	plan->misses_kernel = !with_kernel && !event.user_only && !recording->options->off_cpu;
	return true;
}

static void plan_waits(struct perf_plan *plan, struct recording *recording, bool with_kernel)
{
	plan->main.context_switch = 1;
	plan->samples_switches = with_kernel;
	plan->probes_waits = !with_kernel;
	plan->switches = sampling_attr(recording, true);
	plan->switches.config = PERF_COUNT_SW_CONTEXT_SWITCHES;
	plan->switches.sample_period = 1;
	*flags_of(&plan->switches) |= *flags_of(&plan->main) & FLAG_INHERIT_THREAD;
	plan->switches.read_format = plan->main.read_format;
	if (recording->arch)
		plan->switches.sample_stack_user = SWITCH_STACK_COPY_BYTES;
	recording->event = recording->options->wall ? "wall" : "off-cpu";
	if (recording->options->off_cpu)
		for (size_t i = 0; i < plan->placements.count; i++)
			plan->placements.items[i].config = PERF_COUNT_SW_DUMMY;
}

bool perf_plan_make(struct perf_plan *plan, struct recording *recording, struct error *err)
{
	const struct record_options *options = recording->options;
	bool with_kernel = perf_events_see_kernel(), waits = options->wall || options->off_cpu;
	if (options->wakers && !with_kernel)
		return error_set(err, "--wakers needs to see into the kernel, which this user may "
				      "not. Add --root.");
	recording->frequency = choose_frequency(recording);
	plan->interval_ns = interval_off_beat_ns(recording->frequency);
	plan->main = sampling_attr(recording, with_kernel);
	plan->main.mmap = plan->main.mmap2 = plan->main.task = 1;
	plan->main.comm = plan->main.comm_exec = 1;
	add_newer_features(&plan->main, options->no_children);

	if (options->event) {
		if (!plan_event(plan, recording, options->event, with_kernel, err))
			return false;
		if (strcmp(recording->event, "cycles") != 0 || fix_cycles_period(plan))
			return true;
		recording_note(recording, "This machine's cycle counter never fires, as in some "
					  "virtual machines, so cpu-clock was sampled instead.");
		plan->placements.count = 0;
	}
	if (!plan_event(plan, recording, "cpu-clock", with_kernel, err))
		return false;
	if (waits)
		plan_waits(plan, recording, with_kernel);
	return true;
}

/* Each thread has a clock of its own, and the part of a tick that it has left at its exit is lost.
 * The kernel swaps the clocks of related threads, so it may be its parent's part.
 */
static void note_short_lives(const struct perf_plan *plan, struct recording *recording,
			     struct perf_totals totals)
{
	uint64_t left_ns = totals.exit_count * plan->interval_ns / 2;
	if (totals.exit_count < ENOUGH_SAMPLES || left_ns < totals.counted / 10)
		return;
	struct buffer count = {0}, tick = {0};
	weight_format_grouped(&count, totals.exit_count);
	weight_describe(&tick, (double)plan->interval_ns, UNIT_NANOSECONDS, NULL);
	remedy_note(recording, REMEDY_RAISE_RATE,
		    "Short-lived threads and processes, and what starts them, look smaller than "
		    "they are: %s ended, and each took up to %s out of the samples.",
		    buffer_string(&count), buffer_string(&tick));
	buffer_release(&count);
	buffer_release(&tick);
}

void perf_plan_note_gaps(const struct perf_plan *plan, struct recording *recording,
			 struct perf_totals totals)
{
	recording->was_busy = plan->counts_time && totals.counted > BUSY_NS;
	/* A clock counts on where it takes no samples. */
	bool has_gap = plan->counts_time && !recording->options->off_cpu &&
		       totals.counted > ENOUGH_SAMPLES * plan->interval_ns &&
		       totals.sampled < totals.counted - totals.counted / 10;
	if (has_gap)
		note_short_lives(plan, recording, totals);
	if (!plan->misses_kernel)
		return;
	char share[48] = "";
	if (has_gap)
		snprintf(share, sizeof share, " (up to %.0f%% of the CPU time here)",
			 100.0 * (double)(totals.counted - totals.sampled) /
				 (double)totals.counted);
	remedy_note(recording, remedy_if_unprivileged(recording, REMEDY_ROOT),
		    "%s is left out%s, because kernel.perf_event_paranoid is %ld.",
		    recording->frequency ? "Kernel time" : "What the kernel does", share,
		    procfs_number(PARANOID_FILE, 2));
}

void perf_plan_fit_rings(struct perf_plan *plan, struct recording *recording, size_t ring_bytes)
{
	if (ring_bytes / 2 >= plan->main.sample_stack_user)
		return;
	plan->main.sample_stack_user = plan->switches.sample_stack_user = (uint32_t)ring_bytes / 4;
	recording_note(
		recording,
		"Only %zu KiB of each stack are copied, for want of locked memory. End other "
		"recordings, or raise `ulimit -l`.",
		ring_bytes / 4 / 1024);
}

void perf_plan_release(struct perf_plan *plan)
{
	free(plan->placements.items);
}
