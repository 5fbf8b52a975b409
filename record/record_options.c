#include "record/record.h"

#include "core/base/self.h"
#include "core/base/span.h"
#include "record/perf_command.h"
#include "record/perfdata/event_names.h"

#include <limits.h>

#define MAX_SAMPLE_BYTES (1u << 30)
#define MAX_COMPRESSION_LEVEL 22
#define MAX_REPEATS 1000
#define MIN_INTERVAL_NS 10000000

static bool parse_pids(void *field, const char *text, struct error *err)
{
	struct pid_list *pids = field;
	struct span rest = span_trim(span_of(text));
	if (!rest.len)
		return error_set(err, "no process id was given");
	/* Spaces and line ends separate too, for the sake of "$(pidof app)". */
	while (rest.len) {
		struct span part = span_cut(&rest, ',');
		for (struct span word; (word = span_cut_word(&part)).len;) {
			uint64_t pid;
			if (!span_to_u64(word, &pid) || !pid || pid > INT_MAX)
				return error_set(
					err, "'%.*s' is not a process id; `pgrep NAME` finds one",
					SPAN_ARG(word));
			ARRAY_PUSH(pids, (pid_t)pid);
		}
	}
	return true;
}

static bool parse_frequency(void *field, const char *text, struct error *err)
{
	uint64_t hertz = UINT_MAX;
	if (strcmp(text, "max") != 0 &&
	    (!span_to_u64(span_of(text), &hertz) || !hertz || hertz > UINT_MAX))
		return error_set(err, "'%s' is not a number of samples per second, such as 997",
				 text);
	*(unsigned *)field = (unsigned)hertz;
	return true;
}

static bool parse_repeat(void *field, const char *text, struct error *err)
{
	uint64_t count;
	if (!span_to_u64(span_of(text), &count) || !count || count > MAX_REPEATS)
		return error_set(err, "'%s' is not a number of runs from 1 to %d", text,
				 MAX_REPEATS);
	*(unsigned *)field = (unsigned)count;
	return true;
}

static const char *const heap_views[] = {"live", "peak", "total", NULL};

static bool parse_heap_view(void *field, const char *text, struct error *err)
{
	for (size_t i = 0; heap_views[i]; i++) {
		if (strcmp(text, heap_views[i]) == 0) {
			*(enum heap_view *)field = HEAP_LIVE + i;
			return true;
		}
	}
	return error_set(err, "'%s' is not one of live, peak and total", text);
}

static bool parse_sample_bytes(void *field, const char *text, struct error *err)
{
	struct span number = span_of(text);
	unsigned shift = 0;
	uint64_t count;
	if (!span_eat_end(&number, "iB"))
		span_eat_end(&number, "B");
	if (span_eat_end(&number, "k") || span_eat_end(&number, "K"))
		shift = 10;
	else if (span_eat_end(&number, "m") || span_eat_end(&number, "M"))
		shift = 20;
	if (!span_to_u64(span_trim(number), &count) || !count || count > MAX_SAMPLE_BYTES >> shift)
		return error_set(err, "'%s' is not a size from 1 to 1024M, such as 4096 or 512K",
				 text);
	*(uint64_t *)field = count << shift;
	return true;
}

static bool parse_async(void *settings, const char *text, struct error *err)
{
	(void)text;
	(void)err;
	struct record_options *options = settings;
	return options->async = options->wall = true;
}

static bool parse_cpus(void *field, const char *text, struct error *err)
{
	*(const char **)field = text;
	return event_name_is_cpu_list(span_of(text)) ||
	       error_set(err, "'%s' is not a list of processors, such as 0-3,8", text);
}

/* A size has a capital letter or a B, which tells 500M from the minutes of 500m. */
static bool parse_retention(void *field, const char *text, struct error *err)
{
	struct retention *retention = field;
	const struct {
		const char *suffix;
		uint64_t *limit, factor;
	} units[] = {
		{"", &retention->count, 1},
		{"ms", &retention->age_ns, 1000000},
		{"s", &retention->age_ns, NS_PER_SECOND},
		{"m", &retention->age_ns, 60 * NS_PER_SECOND},
		{"h", &retention->age_ns, 3600 * NS_PER_SECOND},
		{"d", &retention->age_ns, 86400 * NS_PER_SECOND},
		{"K", &retention->bytes, UINT64_C(1) << 10},
		{"M", &retention->bytes, UINT64_C(1) << 20},
		{"G", &retention->bytes, UINT64_C(1) << 30},
		{"T", &retention->bytes, UINT64_C(1) << 40},
	};
	char *end;
	double number = strtod(text, &end);
	struct span suffix = span_of(end);
	bool is_size = span_eat_end(&suffix, "iB") || span_eat_end(&suffix, "B");
	for (size_t i = 0; i < COUNT_OF(units); i++) {
		double limit = number * (double)units[i].factor;
		if (span_is(suffix, units[i].suffix) && limit >= 1 && limit < 0x1p63 &&
		    (!is_size || units[i].limit == &retention->bytes)) {
			*units[i].limit = (uint64_t)limit;
			return true;
		}
	}
	return error_set(err, "'%s' is not a count, an age or a size, such as 100, 12h, 7d or 500M",
			 text);
}

#define FIELD(name) offsetof(struct record_options, name)

const struct option_spec record_option_table[] = {
	{"pid", 'p', OPTION_CUSTOM, FIELD(pids), "PID[,PID...]",
	 "attach to running processes, with all their threads and child processes",
	 .parse = parse_pids},
	{"no-children", 0, OPTION_FLAG, FIELD(no_children), NULL,
	 "with --pid, record only the processes that it names"},
	{"all-cpus|system-wide", 'a', OPTION_FLAG, FIELD(all_cpus), NULL,
	 "record the whole machine: every process, and the kernel's threads and interrupts; with a "
	 "command, for as long as that runs"},
	{"cpu", 0, OPTION_CUSTOM, FIELD(cpus), "LIST",
	 "record all that runs on these processors, as in 0-3,8", .parse = parse_cpus},
	{"cgroup", 0, OPTION_TEXT, FIELD(cgroup), "PATH",
	 "record a container or a service, also by its systemd unit's name, across restarts"},
	{"duration", 0, OPTION_DURATION, FIELD(duration_ns), "TIME",
	 "stop after this long, as in 10s or 2m; a command is then sent SIGTERM"},
	{"delay", 0, OPTION_DURATION, FIELD(delay_ns), "TIME", "leave out this long at the start"},
	{"repeat", 0, OPTION_CUSTOM, FIELD(repeat), "COUNT",
	 "run the command this many times, so that a comparison can tell noise from change",
	 .parse = parse_repeat},
	{"freq|frequency", 'F', OPTION_CUSTOM, FIELD(frequency), "HZ",
	 "samples per second of each running thread (default 997; less with -a, --cpu or --cgroup)",
	 .parse = parse_frequency},
	{"event", 'e', OPTION_TEXT, FIELD(event), "EVENT",
	 "what to count, by perf's name, as in cache-misses or page-faults (default cpu-clock)"},
	{"sampler", 0, OPTION_CHOICE, FIELD(sampler), "KIND",
	 "sample only with perf events, CPU timers or ptrace (default auto: the best that is "
	 "allowed)",
	 (const char *const[]){"auto", "perf", "timer", "ptrace", NULL}},
	{"off-cpu", 0, OPTION_FLAG, FIELD(off_cpu), NULL,
	 "show where threads are blocked, weighted by time"},
	{"wall", 0, OPTION_FLAG, FIELD(wall), NULL, "show running and blocked time together"},
	{"wakers", 0, OPTION_FLAG, FIELD(wakers), NULL,
	 "with --off-cpu or --wall, put on each wait the stack of the thread that ended it; needs "
	 "root"},
	{"async", 0, OPTION_CUSTOM, 0, NULL,
	 "show where the tasks of a tokio program are suspended, and where they run",
	 .parse = parse_async},
	{"heap", 0, OPTION_CUSTOM, FIELD(heap), "VIEW",
	 "show who allocated the memory that is live at the end (live, the default), that was live "
	 "at the peak (peak), or all of it (total)",
	 heap_views, "live", parse_heap_view},
	{"interval", 0, OPTION_DURATION, FIELD(snapshot_interval_ns), "TIME",
	 "write each stretch of this length to a numbered file, or with --heap a snapshot this "
	 "often; SIGUSR1 writes one at any time"},
	{"retain", 0, OPTION_CUSTOM, FIELD(retain), "LIMIT",
	 "remove the oldest numbered files beyond a count, an age or a total size, as in 100, 12h "
	 "or 500M; may be repeated",
	 .parse = parse_retention},
	{"last", 0, OPTION_DURATION, FIELD(last_ns), "TIME",
	 "keep only the latest samples, as in 60s, and write them on SIGUSR1 and at the end"},
	{"trigger-cpu", 0, OPTION_NUMBER, FIELD(trigger_percent), "PERCENT",
	 "with --last, also write them when the CPU use passes this share of one processor; with "
	 "-a or --cpu, of all that are recorded"},
	{"sample-bytes", 0, OPTION_CUSTOM, FIELD(heap_sample_bytes), "SIZE",
	 "with --heap, the mean number of bytes between samples, as in 512K (default: adaptive, "
	 "about 16K)",
	 .parse = parse_sample_bytes},
	{"root", 0, OPTION_TEXT, FIELD(sudo_flags), "SUDO_FLAGS",
	 "record through sudo; the command and the output stay yours", .implied = ""},
	{"ignore-status", 0, OPTION_FLAG, FIELD(ignore_status), NULL,
	 "exit with 0 even if the command fails"},
	{"save", 0, OPTION_PATH, FIELD(save), "FILE",
	 "also keep the recording, as a perf.data file"},
	{"compression-level", 'z', OPTION_UNSIGNED, FIELD(compression_level), "LEVEL",
	 "compress perf.data with zstd, at a level from 1 (the default) to 22", .implied = "1"},
	{"cmd", 'c', OPTION_TEXT, FIELD(perf_command), "ARGUMENTS",
	 "record with the real perf, or $PERF, as in -c \"record -e cycles --call-graph dwarf\""},
	{0},
};

static bool check_heap(const struct record_options *options, struct error *err)
{
	if (!options->heap)
		return !options->heap_sample_bytes ||
		       error_set(err, "--sample-bytes is for --heap");
	if (options->wall || options->off_cpu || options->event || options->perf_command)
		return error_set(err, "--heap measures bytes, and cannot be combined with --wall, "
				      "--off-cpu, --event or --cmd");
	return !options->frequency ||
	       error_set(err,
			 "--heap samples by bytes, not by time: use --sample-bytes instead of -F");
}

static bool check_machine(const struct record_options *options, struct error *err)
{
	if (!record_is_of_machine(options))
		return true;
	const char *flag = options->cgroup ? "--cgroup" : options->cpus ? "--cpu" : "-a";
	if (options->pids.count || options->no_children)
		return error_set(err, "%s chooses the processes itself, so it cannot go with --pid",
				 flag);
	if (options->sampler == SAMPLER_TIMER || options->sampler == SAMPLER_PTRACE)
		return error_set(err, "%s needs perf events, and no other --sampler", flag);
	if (options->perf_command)
		return error_set(err, "with --cmd, give %s among perf's own arguments", flag);
	return !(options->heap || options->wall || options->off_cpu) ||
	       error_set(err, "%s samples what runs; for --wall, --off-cpu or --heap, use --pid",
			 flag);
}

static bool check_periods(const struct record_options *options, struct error *err)
{
	uint64_t interval_ns = options->snapshot_interval_ns;
	if (options->last_ns && interval_ns)
		return error_set(err, "--last and --interval do not go together: to keep only the "
				      "latest intervals, use --retain");
	if ((options->last_ns || interval_ns) && options->perf_command)
		return error_set(err, "--interval and --last cannot go with --cmd; perf has "
				      "--switch-output");
	if ((interval_ns && interval_ns < MIN_INTERVAL_NS && !options->heap) ||
	    (options->last_ns && options->last_ns < MIN_INTERVAL_NS))
		return error_set(err, "--%s is at least 10ms", interval_ns ? "interval" : "last");
	if (options->last_ns && options->heap)
		return error_set(err, "--last is for samples of time; with --heap, --interval and "
				      "SIGUSR1 write snapshots");
	if (options->trigger_percent && !options->last_ns)
		return error_set(err, "--trigger-cpu needs --last, to say how much to keep of the "
				      "time before, as in --last 30s");
	return !(options->trigger_percent && (options->off_cpu || options->event)) ||
	       error_set(err, "--trigger-cpu goes by CPU time, which --off-cpu and --event do not "
			      "record");
}

bool record_options_check(const struct record_options *options, struct error *err)
{
	bool has_command = options->command && options->command[0];
	if (has_command && options->pids.count)
		return error_set(err,
				 "give a command or --pid, not both; to end an attachment after "
				 "some time, use --duration");
	if (!has_command && !options->pids.count && !record_is_of_machine(options))
		return error_set(err, "nothing to record: give a command after `--`, or --pid");
	if (options->no_children && (has_command || options->perf_command))
		return error_set(err, "--no-children is for --pid, and not for a command or --cmd");
	if (options->async && (options->heap || options->off_cpu || options->event ||
			       options->perf_command || options->naming.symbols.no_inline))
		return error_set(err, "--async cannot be combined with --heap, --off-cpu, --event, "
				      "--cmd or --no-inline");
	if (!check_machine(options, err) || !check_periods(options, err) ||
	    !check_heap(options, err))
		return false;
	if (options->repeat && !has_command)
		return error_set(err, "--repeat needs a command to run. To compare a process that "
				      "is running, record several files and give each as a run");
	if (options->repeat && (options->perf_command || options->snapshot_interval_ns ||
				options->last_ns || options->intervals.take))
		return error_set(err, "--repeat makes one recording of its own, and cannot be "
				      "combined with --cmd, --interval, --last or --push");
	if (options->sampler && (options->heap || options->perf_command))
		return error_set(err, "--sampler cannot be combined with --heap or --cmd");
	if (options->wakers && !options->wall && !options->off_cpu)
		return error_set(err,
				 "--wakers tells who ended each wait: add --off-cpu or --wall");
	if (options->wall && options->off_cpu)
		return error_set(err,
				 "--wall already includes what --off-cpu shows; give only one");
	if (options->event && (options->wall || options->off_cpu))
		return error_set(err,
				 "--wall and --off-cpu measure time, and cannot count an --event");
	if (options->compression_level > MAX_COMPRESSION_LEVEL)
		return error_set(err, "--compression-level is at most %d", MAX_COMPRESSION_LEVEL);
	if (options->save && strcmp(options->save, "-") == 0)
		return error_set(err, "--save needs the name of a file");
	return !options->perf_command || perf_command_check(options, err);
}
