#include "record/model/quality.h"

#include "record/model/naming.h"
#include "record/model/options.h"

/* Smaller faults show only in the summary's shares, and in the graph itself. */
#define NOTABLE_PERCENT 1.0
#define MAX_MODULES_NOTED 4
#define FEW_SAMPLES 100

/* Weights of the stacks that have each trait. */
struct module_tally {
	struct module *module; /* NULL for code in no mapping */
	uint64_t present;
	uint64_t unnamed_anywhere, unnamed_leaf;
	uint64_t inferred;
	uint64_t cut[UNWIND_END_COUNT];
	/* The stack that was last counted in each, plus one. */
	size_t present_mark, unnamed_mark;
};

struct report {
	const struct recording *recording;
	struct module_tally *tallies;
	size_t tally_count;
	struct buffer text;
	void (*visit)(void *context, const char *note);
	void *context;
};

static double percent(const struct recording *recording, uint64_t weight)
{
	return weight ? 100.0 * (double)weight / (double)recording->total_weight : 0;
}

static bool is_unnamed(const struct recording *recording, uint32_t frame)
{
	uint32_t address = recording->frames.items[frame].address;
	return !naming_get(recording->naming, address).frames[0].name;
}

struct quality quality_shares(const struct recording *recording)
{
	uint64_t truncated = 0, unnamed = 0, blocked = 0;
	for (size_t i = 0; i < recording->stacks.count; i++) {
		const struct recording_stack *stack = &recording->stacks.items[i];
		if (stack->end != UNWIND_ROOT)
			truncated += stack->weight;
		if (stack->leaf != RECORDING_NONE && is_unnamed(recording, stack->leaf))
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

static struct module_tally *tally_of(struct report *report, struct module *module)
{
	struct module_tally *tally = &report->tallies[module ? module_index(module) + 1 : 0];
	tally->module = module;
	return tally;
}

static void tally_stack(struct report *report, size_t index)
{
	const struct recording *recording = report->recording;
	const struct recording_stack *stack = &recording->stacks.items[index];
	struct module_tally *tally = &report->tallies[0];
	for (uint32_t at = stack->leaf; at != RECORDING_NONE;) {
		const struct recording_frame *frame = &recording->frames.items[at];
		tally = tally_of(report, recording->addresses.items[frame->address].module);
		if (tally->present_mark != index + 1)
			tally->present += stack->weight;
		tally->present_mark = index + 1;
		if (tally->unnamed_mark != index + 1 && is_unnamed(recording, at)) {
			tally->unnamed_mark = index + 1;
			tally->unnamed_anywhere += stack->weight;
			tally->unnamed_leaf += at == stack->leaf ? stack->weight : 0;
		}
		at = frame->caller;
	}
	tally->cut[stack->end] += stack->weight;
	if (stack->inferred_in)
		tally_of(report, stack->inferred_in)->inferred += stack->weight;
}

static void send_note(struct report *report)
{
	report->text.len = span_trim_end(buffer_span(&report->text)).len;
	report->visit(report->context, buffer_string(&report->text));
	report->text.len = 0;
}

static struct span short_name(const struct module *module)
{
	return module ? span_base_name(span_of(module_path(module))) : SPAN("unmapped memory");
}

static const char *remedy_for_cut(const struct report *report, const struct module_tally *tally,
				  enum unwind_end end)
{
	if (end == UNWIND_COPY_SHORT && report->recording->options->heap)
		return "--heap copies the innermost 256 KiB of a stack.";
	if (end == UNWIND_COPY_SHORT && report->recording->chains_are_limited)
		return "perf record -g keeps only kernel.perf_event_max_stack frames; stackrecord "
		       "unwinds further.";
	if (end == UNWIND_COPY_SHORT)
		return "Frame pointers lead past the copy: build with -fno-omit-frame-pointer, or "
		       "with RUSTFLAGS='-C force-frame-pointers=yes'.";
	if (end == UNWIND_COPY_HOLE)
		return "A large local buffer does that; build with -fstack-clash-protection, which "
		       "touches every page.";
	if (end == UNWIND_BAD_CHAIN)
		return "Build it with -fno-omit-frame-pointer, or give perf record --call-graph "
		       "dwarf.";
	if (end == UNWIND_NO_REGISTER && tally->module)
		return "With --root, waits that begin during the recording have all registers.";
	if (!tally->module)
		return "The record of its mapping may have been lost.";
	if (module_kind(tally->module) == MODULE_JIT)
		return "Have the runtime keep frame pointers, as with java "
		       "-XX:+PreserveFramePointer.";
	if (!module_file_bytes(tally->module).len)
		return "Unwinding needs the binary itself: name its folder with --symfs.";
	if (end == UNWIND_BAD_FRAME)
		return "That is so for a moment while an exception or a panic lands or stacks are "
		       "switched, and in assembly whose tables are wrong.";
	return "Build it with -fasynchronous-unwind-tables or -fno-omit-frame-pointer.";
}

static void note_cuts(struct report *report, const struct module_tally *tally)
{
	for (enum unwind_end end = UNWIND_ROOT + 1; end < UNWIND_END_COUNT; end++) {
		double share = percent(report->recording, tally->cut[end]);
		if (share < NOTABLE_PERCENT)
			continue;
		buffer_printf(&report->text,
			      "%.1f%% of the stacks are cut short in %.*s, because %s, and stand "
			      "under " FRAME_TRUNCATED ". ",
			      share, SPAN_ARG(short_name(tally->module)), unwind_end_text(end));
		if (tally->module && module_kind(tally->module) == MODULE_FILE &&
		    module_status(tally->module) >= MODULE_CORRUPT)
			module_explain(tally->module, &report->text);
		else
			buffer_add_string(&report->text, remedy_for_cut(report, tally, end));
		send_note(report);
	}
}

static void note_inference(struct report *report, const struct module_tally *tally)
{
	double inferred = percent(report->recording, tally->inferred);
	if (inferred >= NOTABLE_PERCENT) {
		buffer_printf(
			&report->text,
			"In %.1f%% of the stacks a caller in %.*s was inferred without unwind "
			"tables, so a frame may be missing there.",
			inferred, SPAN_ARG(short_name(tally->module)));
		send_note(report);
	}
}

/* Nearly every stack passes through an unnamed function of a distribution's C library, and nobody
 * needs to be told so unless the time is spent in it. */
static bool is_from_distribution(const struct module *module)
{
	return module_kind(module) == MODULE_VDSO || module_is_packaged(module);
}

/* True if there was something to say. */
static bool note_names(struct report *report, const struct module_tally *tally)
{
	const struct recording *recording = report->recording;
	struct module *module = tally->module;
	double leaf = percent(recording, tally->unnamed_leaf);
	double anywhere = percent(recording, tally->unnamed_anywhere);
	if (!module || percent(recording, tally->present) < NOTABLE_PERCENT)
		return false;

	enum module_status status = module_status(module);
	bool matters = !is_from_distribution(module) || status >= MODULE_CORRUPT;
	bool lacks_detail = module_kind(module) == MODULE_FILE && status != MODULE_COMPLETE &&
			    (!recording->options->naming.symbols.no_inline ||
			     recording->options->naming.symbols.lines);
	if (leaf >= NOTABLE_PERCENT)
		buffer_printf(&report->text, "%.1f%% of the profile is in unnamed code of %.*s. ",
			      leaf, SPAN_ARG(short_name(module)));
	else if (matters && anywhere >= NOTABLE_PERCENT && status >= MODULE_STRIPPED)
		buffer_printf(&report->text, "%.1f%% of the stacks have unnamed callers in %.*s. ",
			      anywhere, SPAN_ARG(short_name(module)));
	else if (!(matters && lacks_detail) && !module_refused_a_file(module))
		return false;
	module_explain(module, &report->text);
	if (!report->text.len)
		return false;
	send_note(report);
	return true;
}

static int compare_tallies(const void *left, const void *right)
{
	const struct module_tally *a = left, *b = right;
	if (a->unnamed_leaf != b->unnamed_leaf)
		return a->unnamed_leaf > b->unnamed_leaf ? -1 : 1;
	return (a->present < b->present) - (a->present > b->present);
}

static void note_counts(struct report *report)
{
	const struct recording *recording = report->recording;
	if (recording->lost_count) {
		weight_format_grouped(&report->text, recording->lost_count);
		buffer_printf(
			&report->text,
			" samples (%.1f%%) were lost, because they came faster than they could "
			"be read. Lower the rate with -F, or allow larger buffers with "
			"`ulimit -l`.",
			quality_shares(recording).lost);
		send_note(report);
	}
	const struct record_options *options = recording->options;
	if (recording->live && recording->frequency && recording->sample_count < FEW_SAMPLES &&
	    !options->wall && !options->off_cpu) {
		buffer_add_string(
			&report->text,
			"There are few samples, so the shares are rough. Record for longer "
			"or raise -F; if the program mostly waits, --wall shows where.");
		send_note(report);
	}
}

static struct report report_new(const struct recording *recording,
				void (*visit)(void *context, const char *note), void *context)
{
	struct report report = {.recording = recording, .visit = visit, .context = context};
	report.tally_count = catalogue_count(recording->catalogue) + 1;
	report.tallies = mem_zalloc(report.tally_count, sizeof *report.tallies);
	for (size_t i = 0; i < recording->stacks.count; i++)
		if (recording->stacks.items[i].weight)
			tally_stack(&report, i);
	mem_sort(report.tallies, report.tally_count, sizeof *report.tallies, compare_tallies);
	return report;
}

static void report_release(struct report *report)
{
	buffer_release(&report->text);
	free(report->tallies);
}

void quality_notes_to_save(const struct recording *recording,
			   void (*visit)(void *context, const char *note), void *context)
{
	for (size_t i = 0; i < recording->notes.count; i++)
		visit(context, recording->notes.items[i]);
	struct report report = report_new(recording, visit, context);
	for (size_t i = 0; i < report.tally_count; i++)
		note_inference(&report, &report.tallies[i]);
	report_release(&report);
}

void quality_notes(const struct recording *recording,
		   void (*visit)(void *context, const char *note), void *context)
{
	for (size_t i = 0; i < recording->notes.count; i++)
		visit(context, recording->notes.items[i]);

	struct report report = report_new(recording, visit, context);
	note_counts(&report);
	for (size_t i = 0; i < report.tally_count; i++) {
		note_cuts(&report, &report.tallies[i]);
		note_inference(&report, &report.tallies[i]);
	}
	for (size_t i = 0, noted = 0; i < report.tally_count; i++) {
		struct module *module = report.tallies[i].module;
		if (noted < MAX_MODULES_NOTED || (module && module_refused_a_file(module)))
			noted += note_names(&report, &report.tallies[i]);
	}
	report_release(&report);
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
	else if (options->command && recording->duration_ns < 100000000)
		buffer_add_string(&text, "the command ended too soon; give it more work, or raise "
					 "the rate with -F");
	else
		buffer_add_string(&text, "the program used next to no CPU time; --wall shows where "
					 "it waits");
	for (size_t i = 0; i < recording->notes.count; i++)
		buffer_printf(&text, "\n%s", recording->notes.items[i]);
	error_format(err, 0, "no samples: %s", buffer_string(&text));
	buffer_release(&text);
	return false;
}
