#include "record/perfdata/event_names.h"

#include "record/process/procfs.h"

#include <dirent.h>
#include <errno.h>

#define PMU_TYPE_SHIFT 32
#define MAX_CPU 65535
#define MAX_PRECISION 3

static const struct {
	const char *name, *alias;
	uint32_t type;
	uint64_t config;
} plain_events[] = {
	{"cycles", "cpu-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
	{"instructions", NULL, PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
	{"cache-references", NULL, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES},
	{"cache-misses", NULL, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
	{"branches", "branch-instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS},
	{"branch-misses", NULL, PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES},
	{"bus-cycles", NULL, PERF_TYPE_HARDWARE, PERF_COUNT_HW_BUS_CYCLES},
	{"stalled-cycles-frontend", "idle-cycles-frontend", PERF_TYPE_HARDWARE,
	 PERF_COUNT_HW_STALLED_CYCLES_FRONTEND},
	{"stalled-cycles-backend", "idle-cycles-backend", PERF_TYPE_HARDWARE,
	 PERF_COUNT_HW_STALLED_CYCLES_BACKEND},
	{"ref-cycles", NULL, PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES},
	{"cpu-clock", NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK},
	{"task-clock", NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK},
	{"page-faults", "faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
	{"minor-faults", NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN},
	{"major-faults", NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ},
	{"context-switches", "cs", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES},
	{"cpu-migrations", "migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS},
	{"alignment-faults", NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_ALIGNMENT_FAULTS},
	{"emulation-faults", NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_EMULATION_FAULTS},
};

/* In the order of enum perf_hw_cache_id, and of the operations with their two results. */
static const char *const caches[] = {"L1-dcache", "L1-icache", "LLC", "dTLB",
				     "iTLB",	  "branch",    "node"};
static const char *const cache_results[][2] = {
	{"-loads", "-load-misses"},
	{"-stores", "-store-misses"},
	{"-prefetches", "-prefetch-misses"},
};

static bool find_plain(struct perf_named_event *event)
{
	for (size_t i = 0; i < COUNT_OF(plain_events); i++) {
		if (span_is(event->name, plain_events[i].name) ||
		    (plain_events[i].alias && span_is(event->name, plain_events[i].alias))) {
			event->name = span_of(plain_events[i].name);
			event->type = plain_events[i].type;
			event->config = plain_events[i].config;
			return true;
		}
	}
	return false;
}

static bool find_cache(struct perf_named_event *event)
{
	for (size_t cache = 0; cache < COUNT_OF(caches); cache++) {
		struct span rest = event->name;
		if (!span_eat(&rest, caches[cache]))
			continue;
		for (size_t i = 0; i < 2 * COUNT_OF(cache_results); i++) {
			if (span_is(rest, cache_results[i / 2][i % 2])) {
				event->type = PERF_TYPE_HW_CACHE;
				event->config = cache | i / 2 << 8 | i % 2 << 16;
				return true;
			}
		}
	}
	return false;
}

static bool find_raw(struct perf_named_event *event)
{
	struct span code = event->name;
	event->type = PERF_TYPE_RAW;
	return span_eat(&code, "r") && span_hex_to_u64(code, &event->config);
}

static bool find_tracepoint(struct perf_named_event *event, struct error *err)
{
	struct span name = event->name, group = span_cut(&name, ':');
	struct buffer id = {0};
	bool found = procfs_read(&id, "/sys/kernel/tracing/events/%.*s/%.*s/id", SPAN_ARG(group),
				 SPAN_ARG(name)) &&
		     span_to_u64(span_trim(buffer_span(&id)), &event->config);
	bool denied = !found && errno == EACCES;
	buffer_release(&id);
	event->type = PERF_TYPE_TRACEPOINT;
	return found || error_set(err, "cannot use the tracepoint %.*s: %s", SPAN_ARG(event->name),
				  denied ? "only root may; add --root"
					 : "it is not in /sys/kernel/tracing/events");
}

static bool take_modifiers(struct span letters, struct perf_named_event *event)
{
	unsigned precision = 0;
	for (size_t i = 0; i < letters.len; i++) {
		if (!strchr("ukp", letters.ptr[i]))
			return false;
		precision += letters.ptr[i] == 'p';
	}
	bool user = span_contains(letters, "u"), kernel = span_contains(letters, "k");
	event->user_only = user && !kernel;
	event->kernel_only = kernel && !user;
	event->precision = precision;
	return precision <= MAX_PRECISION;
}

static bool refuse(const char *text, struct error *err)
{
	struct buffer known = {0};
	for (size_t i = 0; i < COUNT_OF(plain_events); i++)
		buffer_printf(&known, "%s%s,", i % 5 ? " " : "\n", plain_events[i].name);
	error_format(err, 0,
		     "unknown event '%s'. Give one of these, perhaps with :u, :k or :p:%s\n"
		     "a cache event such as L1-dcache-load-misses, a raw one such as r01c2, or a "
		     "tracepoint",
		     text, buffer_string(&known));
	buffer_release(&known);
	return false;
}

bool event_name_parse(const char *text, struct perf_named_event *event, struct error *err)
{
	struct span rest = span_of(text);
	*event = (struct perf_named_event){.name = rest};
	size_t colon = span_find_last_char(rest, ':');
	if (span_contains(rest, "/")) {
		event->pmu = span_cut(&rest, '/');
		event->name = span_cut(&rest, '/');
		span_eat(&rest, ":");
		if (!take_modifiers(rest, event))
			return refuse(text, err);
	} else if (colon != SPAN_NONE && take_modifiers(span_drop(rest, colon + 1), event)) {
		event->name = span_take(rest, colon);
	}
	if (find_plain(event) || find_cache(event) || find_raw(event))
		return true;
	struct perf_named_event stem = {.name = span_take(event->name, colon)};
	if (!span_contains(event->name, ":") || event->pmu.len || find_plain(&stem))
		return refuse(text, err);
	return find_tracepoint(event, err);
}

bool event_name_is_clock(const struct perf_named_event *event)
{
	return event->type == PERF_TYPE_SOFTWARE && (event->config == PERF_COUNT_SW_CPU_CLOCK ||
						     event->config == PERF_COUNT_SW_TASK_CLOCK);
}

/* Removes the first range from a list of processors. */
static bool next_range(struct span *list, uint64_t *first, uint64_t *last)
{
	struct span range = span_trim(span_cut(list, ','));
	if (!span_to_u64(span_cut(&range, '-'), first))
		return false;
	*last = *first;
	return (!range.len || span_to_u64(range, last)) && *last <= MAX_CPU;
}

bool event_name_is_cpu_list(struct span list)
{
	bool ok = list.len;
	for (uint64_t first, last; ok && list.len;)
		ok = next_range(&list, &first, &last) && first <= last;
	return ok;
}

bool event_name_lists_cpu(struct span list, int cpu)
{
	for (uint64_t first, last; next_range(&list, &first, &last);)
		if (first <= (uint64_t)cpu && (uint64_t)cpu <= last)
			return true;
	return false;
}

static void place_on_pmu(const struct perf_named_event *event, uint32_t pmu_type, struct span cpus,
			 struct span online, struct perf_placements *placements)
{
	struct perf_placement placement = {0, event->type, event->config};
	if (pmu_type && event->type == PERF_TYPE_RAW)
		placement.type = pmu_type;
	else
		placement.config |= (uint64_t)pmu_type << PMU_TYPE_SHIFT;
	for (uint64_t first, last; next_range(&cpus, &first, &last);)
		for (placement.cpu = (int)first; placement.cpu <= (int)last; placement.cpu++)
			if (event_name_lists_cpu(online, placement.cpu))
				ARRAY_PUSH(placements, placement);
}

/* Only the PMUs of cores have a file "cpus". Returns how many there are. */
static size_t place_on_cores(const struct perf_named_event *event, const char *devices_folder,
			     struct span online, struct perf_placements *placements)
{
	DIR *folder = opendir(devices_folder);
	struct buffer cpus = {0}, type_text = {0};
	size_t count = 0;
	for (struct dirent *entry; folder && (entry = readdir(folder));) {
		uint64_t type;
		if (!procfs_read(&cpus, "%s/%s/cpus", devices_folder, entry->d_name) ||
		    !procfs_read(&type_text, "%s/%s/type", devices_folder, entry->d_name) ||
		    !span_to_u64(span_trim(buffer_span(&type_text)), &type))
			continue;
		count++;
		if (!event->pmu.len || span_is(event->pmu, entry->d_name))
			place_on_pmu(event, (uint32_t)type, buffer_span(&cpus), online, placements);
	}
	if (folder)
		closedir(folder);
	buffer_release(&cpus);
	buffer_release(&type_text);
	return count;
}

bool event_name_place(const struct perf_named_event *event, const char *devices_folder,
		      struct span online, struct perf_placements *placements, struct error *err)
{
	placements->count = 0;
	bool in_hardware = event->type != PERF_TYPE_SOFTWARE && event->type != PERF_TYPE_TRACEPOINT;
	size_t pmus = in_hardware ? place_on_cores(event, devices_folder, online, placements) : 0;
	if (pmus < 2 && (placements->count || !event->pmu.len || span_is(event->pmu, "cpu"))) {
		placements->count = 0;
		place_on_pmu(event, 0, online, online, placements);
	}
	return placements->count ||
	       error_set(err, "this machine has no PMU '%.*s' that counts %.*s",
			 SPAN_ARG(event->pmu), SPAN_ARG(event->name));
}

const char *event_name_of(const struct perf_event_attr *attr)
{
	uint64_t config = attr->type == PERF_TYPE_HARDWARE ? (uint32_t)attr->config : attr->config;
	for (size_t i = 0; i < COUNT_OF(plain_events); i++)
		if (plain_events[i].type == attr->type && plain_events[i].config == config)
			return plain_events[i].name;
	return NULL;
}

/* Removes a final ":uk" or the like. */
static struct span drop_modifiers(struct span event, char separator)
{
	size_t at = span_find_last_char(event, separator);
	if (at == SPAN_NONE || at + 1 == event.len)
		return event;
	for (size_t i = at + 1; i < event.len; i++)
		if (span_find_char(SPAN("ukhIGHpPSDWebR"), event.ptr[i]) == SPAN_NONE)
			return event;
	return span_take(event, at + (separator == '/'));
}

/* As in cpu_atom, armv8_cortex_a55, armv9_neoverse_v2 and apple_icestorm_pmu. */
static bool is_kind_of_core(struct span pmu)
{
	return span_starts(pmu, "cpu_") || span_starts(pmu, "armv") ||
	       (span_starts(pmu, "apple_") && span_ends(pmu, "_pmu"));
}

struct span perf_event_type(struct span event)
{
	event = drop_modifiers(drop_modifiers(event, ':'), '/');
	struct span inner = event, pmu = span_cut(&inner, '/');
	if (is_kind_of_core(pmu) && span_eat_end(&inner, "/"))
		event = inner;
	/* Settings may follow a name, as in "page-faults/period=1/" or "cpu_core/cycles,freq=99/".
	 */
	struct perf_named_event plain = {
		span_take(event, span_find_char(event, span_ends(event, "/") ? '/' : ','))};
	if (plain.name.len < event.len && find_plain(&plain))
		return plain.name;
	return drop_modifiers(event, ':');
}

bool perf_event_matches(struct span event, struct span filter)
{
	return span_equal(event, filter) || span_equal(perf_event_type(event), filter);
}
