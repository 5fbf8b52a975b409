#include "collapse/formats/perf/perf_tally.h"

#include "record/perfdata/event_names.h"

#define MAX_LISTED_EVENTS 8
#define MAX_RECORDED_NOTES 50

void perf_tally_init(struct perf_tally *tally, const struct collapse_options *options,
		     const struct perf_tally *first)
{
	*tally = (struct perf_tally){options, .event_names = names_new(), .first_ns = UINT64_MAX};
	tally->commands = names_new();
	tally->notes = names_new();
	const char *wanted = first ? first->wanted : options->event_filter;
	tally->wanted = wanted ? mem_strdup(wanted) : NULL;
}

void perf_tally_release(struct perf_tally *tally)
{
	free(tally->wanted);
	names_free(tally->event_names);
	free(tally->events.items);
	names_free(tally->commands);
	names_free(tally->notes);
}

static struct perf_event_tally *find_event(struct perf_tally *tally, struct span event)
{
	if (!tally->wanted) {
		struct span type = perf_event_type(event);
		tally->wanted = mem_strndup(type.ptr, type.len);
	}
	name_id id = names_intern(tally->event_names, event);
	if (id == tally->events.count) {
		bool counts = perf_event_matches(event, span_of(tally->wanted));
		ARRAY_PUSH(&tally->events, (struct perf_event_tally){counts});
	}
	return &tally->events.items[id];
}

static void widen_time(struct perf_tally *tally, uint64_t first_ns, uint64_t last_ns)
{
	tally->first_ns = first_ns < tally->first_ns ? first_ns : tally->first_ns;
	tally->last_ns = last_ns > tally->last_ns ? last_ns : tally->last_ns;
}

bool perf_tally_sample(struct perf_tally *tally, const struct perf_header *header)
{
	struct perf_event_tally *event = find_event(tally, header->event);
	event->samples++;
	if (!event->counts)
		return false;
	tally->samples++;
	tally->with_period += header->has_period;
	if (header->time_ns)
		widen_time(tally, header->time_ns, header->time_ns);
	return true;
}

void perf_tally_side_band(struct perf_tally *tally, const struct perf_header *header)
{
	struct span rest = header->rest;
	uint64_t count;
	if (span_starts(span_cut_word(&rest), "PERF_RECORD_LOST") &&
	    span_to_u64(span_cut_last_word(&rest), &count))
		tally->lost += count;
}

static uint64_t cut_seconds(struct span *rest)
{
	span_cut(rest, '=');
	struct weight seconds;
	if (weight_parse(span_cut_word(rest), &seconds) != WEIGHT_VALID)
		return 0;
	return seconds.whole * 1000000000 + seconds.fraction / (WEIGHT_ONE / 1000000000);
}

bool perf_tally_comment(struct perf_tally *tally, struct span line)
{
	/* "2025-06-30 03:15:20.5 = 1751253320.5 (TOD) = 9845.25 (monotonic)", from perf record -k.
	 */
	if (span_eat(&line, "# reference time: ")) {
		tally->reference_unix_ns = cut_seconds(&line);
		tally->reference_clock_ns = cut_seconds(&line);
		return true;
	}
	struct names *kind = span_eat(&line, "# command : ") ? tally->commands
			     : span_eat(&line, "# note : ")  ? tally->notes
							     : NULL;
	if (kind)
		names_intern(kind, line);
	return kind;
}

static void merge_texts(struct names *into, const struct names *from)
{
	for (name_id id = 0; id < names_count(from); id++)
		names_intern(into, names_text(from, id));
}

void perf_tally_merge(struct perf_tally *into, const struct perf_tally *from)
{
	merge_texts(into->commands, from->commands);
	merge_texts(into->notes, from->notes);
	for (name_id id = 0; id < from->events.count; id++)
		find_event(into, names_text(from->event_names, id))->samples +=
			from->events.items[id].samples;
	if (from->reference_unix_ns > into->reference_unix_ns) {
		into->reference_unix_ns = from->reference_unix_ns;
		into->reference_clock_ns = from->reference_clock_ns;
	}
	into->samples += from->samples;
	into->with_period += from->with_period;
	into->with_frames += from->with_frames;
	into->with_call_chain += from->with_call_chain;
	into->without_header += from->without_header;
	into->cut += from->cut;
	into->lost += from->lost;
	widen_time(into, from->first_ns, from->last_ns);
}

struct other_event {
	struct span name;
	uint64_t samples;
};

static void note_other_events(const struct perf_tally *tally, struct profile *profile)
{
	ARRAY(struct other_event) others = {0};
	for (name_id id = 0; id < tally->events.count; id++) {
		struct span name = names_text(tally->event_names, id);
		if (!tally->events.items[id].counts)
			ARRAY_PUSH(&others,
				   (struct other_event){name.len ? name : SPAN("no event name"),
							tally->events.items[id].samples});
	}
	mem_sort(others.items, others.count, sizeof *others.items, span_compare_items);
	struct buffer list = {0};
	for (size_t i = 0; i < others.count && i < MAX_LISTED_EVENTS; i++) {
		buffer_printf(&list, "%s%.*s (", i ? ", " : "", SPAN_ARG(others.items[i].name));
		weight_describe(&list, (double)others.items[i].samples, UNIT_SAMPLES, NULL);
		buffer_add_char(&list, ')');
	}
	if (others.count > MAX_LISTED_EVENTS)
		buffer_printf(&list, " and %zu more", others.count - MAX_LISTED_EVENTS);
	if (others.count)
		profile_note(profile,
			     "Only %s is counted. Left out: %s. --event-filter chooses the event.",
			     tally->wanted, buffer_string(&list));
	buffer_release(&list);
	free(others.items);
}

/* Sorted, since several threads may have read them. */
static void add_recorded_notes(const struct perf_tally *tally, struct profile *profile)
{
	ARRAY(struct span) notes = {0};
	for (name_id id = 0; id < names_count(tally->notes); id++)
		ARRAY_PUSH(&notes, names_text(tally->notes, id));
	mem_sort(notes.items, notes.count, sizeof *notes.items, span_compare_items);
	for (size_t i = 0; i < notes.count && i < MAX_RECORDED_NOTES; i++)
		profile_note(profile, "%.*s", SPAN_ARG(notes.items[i]));
	if (notes.count > MAX_RECORDED_NOTES)
		profile_note(profile, "The input has %zu more notes.",
			     notes.count - MAX_RECORDED_NOTES);
	free(notes.items);
}

static enum weight_unit unit_of(const struct perf_tally *tally, struct span event)
{
	static const char *const clocks[] = {"cpu-clock", "task-clock", "offcpu-time",
					     "off-cpu",	  "wall",	"async"};
	if (tally->options->count_samples || !tally->with_period)
		return UNIT_SAMPLES;
	for (size_t i = 0; i < COUNT_OF(clocks); i++)
		if (span_starts(event, clocks[i]))
			return UNIT_NANOSECONDS;
	return span_starts(event, "heap") ? UNIT_BYTES : UNIT_EVENTS;
}

void perf_tally_describe(const struct perf_tally *tally, struct profile *profile)
{
	struct span event = perf_event_type(span_of(tally->wanted));
	profile->event = event.len ? profile_keep(profile, event) : NULL;
	profile->unit = unit_of(tally, event);
	profile->sample_count = tally->samples + tally->without_header;
	profile->duration_ns =
		tally->last_ns > tally->first_ns ? tally->last_ns - tally->first_ns : 0;
	if (tally->reference_unix_ns && tally->reference_clock_ns && tally->first_ns)
		profile_set_time_of_day(profile, tally->reference_clock_ns,
					tally->reference_unix_ns);

	if (names_count(tally->commands) == 1)
		profile->command = profile_keep(profile, names_text(tally->commands, 0));
	add_recorded_notes(tally, profile);
	note_other_events(tally, profile);
	if (tally->lost)
		profile_note(profile,
			     "%llu records were lost while recording, so shares may be off.",
			     (unsigned long long)tally->lost);
	if (tally->cut)
		profile_note(profile,
			     "The text is cut short within %llu %s, rooted at %s. Later samples "
			     "may be missing.",
			     (unsigned long long)tally->cut, tally->cut == 1 ? "sample" : "samples",
			     FRAME_TRUNCATED);
	if (tally->without_header && tally->samples)
		profile_note(
			profile,
			"Stacks without a sample header count 1 each, under %s; there were %llu.",
			FRAME_UNKNOWN, (unsigned long long)tally->without_header);
	if (tally->samples && !tally->with_call_chain)
		profile_note(
			profile,
			"The samples have no call chains, so they show only the %s. Record with "
			"`perf record --call-graph dwarf`, or with `flamegraph -- COMMAND`.",
			tally->with_frames ? "innermost function" : "thread");
}
