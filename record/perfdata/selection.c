#include "record/perfdata/selection.h"

#include "record/model/remedies.h"
#include "record/perfdata/event_names.h"

#define MAX_NAMES_LISTED 20

struct perf_data_tally {
	char *name; /* NULL until the counter's first sample */
	uint64_t sample_count;
	bool counts;
};

void perf_data_selection_release(struct perf_data_selection *selection)
{
	for (size_t i = 0; i < selection->tallies.count; i++)
		free(selection->tallies.items[i].name);
	free(selection->tallies.items);
}

/* A file that is cut short has lost the names. */
static char *counter_name(const struct perf_data_counter *counter)
{
	const char *name = counter->name ? counter->name : event_name_of(&counter->attr);
	return name ? mem_strdup(name)
		    : mem_format("event-%u-0x%llx", counter->attr.type, counter->attr.config);
}

static bool should_count(const struct perf_data_selection *selection, struct span name)
{
	if (selection->filter)
		return perf_event_matches(name, span_of(selection->filter));
	if (!selection->has_chosen)
		return true;
	struct span chosen = span_of(selection->tallies.items[selection->chosen].name);
	return span_equal(perf_event_type(name), perf_event_type(chosen));
}

bool perf_data_selection_counts(struct perf_data_selection *selection, uint32_t counter)
{
	while (selection->tallies.count <= counter)
		ARRAY_PUSH(&selection->tallies, (struct perf_data_tally){0});
	struct perf_data_tally *tally = &selection->tallies.items[counter];
	if (!tally->sample_count++) {
		tally->name = counter_name(&selection->info->counters.items[counter]);
		tally->counts = should_count(selection, span_of(tally->name));
		if (tally->counts && !selection->has_chosen) {
			selection->chosen = counter;
			selection->has_chosen = true;
		}
	}
	return tally->counts;
}

static void list_others(const struct perf_data_selection *selection, struct buffer *out)
{
	for (size_t i = 0, listed = 0; i < selection->tallies.count; i++) {
		const struct perf_data_tally *tally = &selection->tallies.items[i];
		if (!tally->sample_count || tally->counts)
			continue;
		if (listed++ == MAX_NAMES_LISTED) {
			buffer_add_string(out, " and more");
			return;
		}
		buffer_printf(out, "%s%s (", listed > 1 ? ", " : "", tally->name);
		weight_describe(out, (double)tally->sample_count, UNIT_SAMPLES, NULL);
		buffer_add_char(out, ')');
	}
}

bool perf_data_selection_check(const struct perf_data_selection *selection, struct error *err)
{
	if (selection->has_chosen || !selection->tallies.count)
		return true;
	struct buffer others = {0};
	list_others(selection, &others);
	error_format(err, 0, "no sample is of the event %s; it has %s", selection->filter,
		     buffer_string(&others));
	buffer_release(&others);
	return false;
}

bool perf_data_selection_uses_branches(const struct perf_data_selection *selection)
{
	const struct perf_event_attr *attr =
		&selection->info->counters.items[selection->chosen].attr;
	return (attr->sample_type & PERF_SAMPLE_BRANCH_STACK) &&
	       (attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK);
}

void perf_data_selection_describe(const struct perf_data_selection *selection,
				  struct recording *recording)
{
	const struct perf_event_attr *attr =
		&selection->info->counters.items[selection->chosen].attr;
	struct span type =
		perf_event_type(span_of(selection->tallies.items[selection->chosen].name));
	bool is_clock =
		attr->type == PERF_TYPE_SOFTWARE && (attr->config == PERF_COUNT_SW_CPU_CLOCK ||
						     attr->config == PERF_COUNT_SW_TASK_CLOCK);
	recording->event = recording_keep(recording, type);
	recording->unit = is_clock || span_is(type, "offcpu-time") ? UNIT_NANOSECONDS : UNIT_EVENTS;
	if (attr->freq && !(attr->sample_type & PERF_SAMPLE_PERIOD))
		recording->unit = UNIT_SAMPLES;
	recording->frequency = attr->freq ? (unsigned)attr->sample_freq : 0;

	struct buffer others = {0};
	list_others(selection, &others);
	if (others.len && !selection->filter)
		remedy_note(recording, REMEDY_EVENT_FILTER, "Only %s is counted. Left out: %s.",
			    recording->event, buffer_string(&others));
	if ((attr->sample_type & PERF_SAMPLE_READ) && (attr->read_format & PERF_FORMAT_GROUP))
		recording_note(
			recording,
			"Only %s, the leader of its group, is counted. For the other events, "
			"read the text of perf script with --event-filter.",
			recording->event);
	buffer_release(&others);
}
