#include "record/model/quality.h"

#include "record/model/interpreters.h"
#include "record/model/module_faults.h"
#include "record/model/options.h"

#define FEW_SAMPLES 100
/* A program that runs for less of the time than this mostly waits. */
#define BUSY_PERCENT 25
#define SHORT_RUN_NS 100000000u

static double percent(const struct recording *recording, uint64_t weight)
{
	return weight ? 100.0 * (double)weight / (double)recording->total_weight : 0;
}

struct quality quality_shares(const struct recording *recording)
{
	uint64_t truncated = 0, unnamed = 0, blocked = 0;
	for (size_t i = 0; i < recording->stacks.count; i++) {
		const struct recording_stack *stack = &recording->stacks.items[i];
		if (stack->end != UNWIND_ROOT)
			truncated += stack->weight;
		if (stack->leaf != RECORDING_NONE &&
		    module_faults_is_unnamed(recording, stack->leaf))
			unnamed += stack->weight;
		if (stack->blocked)
			blocked += stack->weight;
	}
	double lost = (double)recording->lost_count;
	return (struct quality){
		.lost = lost ? 100 * lost / (lost + (double)recording->sample_count) : 0,
		.truncated = percent(recording, truncated),
		.unnamed = percent(recording, unnamed),
		.blocked = percent(recording, blocked),
	};
}

static void note_counts(const struct recording *recording, struct note_list *notes)
{
	const struct record_options *options = recording->options;
	bool has_waits = options->wall || options->off_cpu;
	struct buffer text = {0};
	if (recording->lost_count) {
		weight_format_grouped(&text, recording->lost_count);
		buffer_printf(&text,
			      " samples (%.1f%%) were lost, because they came faster than they "
			      "could be read.",
			      quality_shares(recording).lost);
		/* A sample is taken at every switch, whatever the rate. */
		remedy_append(&text, has_waits || options->heap ? REMEDY_NONE : REMEDY_LOWER_RATE,
			      0);
		note_list_add(notes, buffer_string(&text));
	}
	if (recording->live && recording->frequency && recording->sample_count < FEW_SAMPLES &&
	    !has_waits) {
		bool mostly_waits =
			recording->unit == UNIT_NANOSECONDS && !recording->lost_count &&
			recording->duration_ns > SHORT_RUN_NS &&
			recording->total_weight < recording->duration_ns / 100 * BUSY_PERCENT;
		text.len = 0;
		buffer_add_string(&text, "There are few samples, so the shares are rough.");
		remedy_append(&text, mostly_waits ? REMEDY_RECORD_WAITS : REMEDY_RECORD_LONGER, 0);
		note_list_add(notes, buffer_string(&text));
	}
	buffer_release(&text);
}

static void visit_notes(const struct recording *recording, bool only_unsaved,
			void (*visit)(void *context, const char *note), void *context)
{
	struct note_list notes = {0};
	for (size_t i = 0; i < recording->notes.count; i++)
		note_list_add(&notes, recording->notes.items[i]);
	if (!only_unsaved) {
		note_counts(recording, &notes);
		interpreters_note(recording, &notes);
	}
	module_faults_note(recording, only_unsaved, &notes);
	for (size_t i = 0; i < notes.notes.count; i++)
		visit(context, notes.notes.items[i]);
	note_list_release(&notes);
}

void quality_notes_to_save(const struct recording *recording,
			   void (*visit)(void *context, const char *note), void *context)
{
	visit_notes(recording, true, visit, context);
}

void quality_notes(const struct recording *recording,
		   void (*visit)(void *context, const char *note), void *context)
{
	visit_notes(recording, false, visit, context);
}

bool record_has_samples(const struct recording *recording, struct error *err)
{
	if (recording->sample_count)
		return true;
	const struct record_options *options = recording->options;
	struct buffer text = {0};
	if (!recording->live)
		buffer_add_string(&text, "the recording holds none");
	else if (recording->lost_count)
		buffer_add_string(&text, "all were lost; lower the rate with -F");
	else if (options->delay_ns && !recording->duration_ns)
		buffer_add_string(&text, "the recording ended before --delay was over");
	else if (options->heap)
		buffer_add_string(&text, "no allocated memory was seen");
	else if (record_is_of_machine(options) && !options->event)
		buffer_add_string(&text, "nothing ran there during the recording");
	else if (options->off_cpu)
		buffer_add_string(&text, "no thread was blocked; record without --off-cpu to see "
					 "what they were running");
	else if (recording->unit != UNIT_NANOSECONDS && options->event)
		buffer_printf(&text, "the event %s did not occur", options->event);
	else if (options->command && recording->duration_ns < SHORT_RUN_NS)
		buffer_add_string(&text, "the command ended too soon; give it more work, or raise "
					 "the rate with -F");
	else if (recording->was_busy)
		buffer_add_string(&text, "no thread ran long enough; raise the rate with -F");
	else
		buffer_add_string(&text, "the program used next to no CPU time; --wall shows where "
					 "it waits");
	for (size_t i = 0; i < recording->notes.count; i++)
		buffer_printf(&text, "\n%s", recording->notes.items[i]);
	error_format(err, 0, "no samples: %s", buffer_string(&text));
	buffer_release(&text);
	return false;
}
