#include "record/sources/heap/heap_advice.h"

#include "record/model/remedies.h"
#include "record/process/procfs.h"

#define KIB 1024u
/* Stacks, static data and the allocator's slack explain this much resident memory, and this many
 * times the peak of what was asked for. */
#define ORDINARY_RESIDENT_BYTES (16u << 20)
#define ORDINARY_RESIDENT_FACTOR 5
/* About what the C library allocates for itself in a program that never calls malloc. */
#define NEXT_TO_NOTHING_BYTES (16u << 10)
#define NOTABLE_PEAK_BYTES (1u << 20)
#define NOTABLE_PEAK_FACTOR 4

#define BLIND_SPOTS "--heap cannot see mmap, a collected heap or an allocator with unusual names."

static const char *describe(struct recording *recording, uint64_t bytes)
{
	struct buffer text = {0};
	weight_describe(&text, (double)bytes, UNIT_BYTES, NULL);
	const char *kept = recording_keep(recording, buffer_span(&text));
	buffer_release(&text);
	return kept;
}

uint64_t heap_resident_bytes(struct span status)
{
	uint64_t most = KIB * procfs_field_number(status, "VmHWM");
	uint64_t of_files = KIB * (procfs_field_number(status, "RssFile") +
				   procfs_field_number(status, "RssShmem"));
	return most > of_files ? most - of_files : 0;
}

void heap_advise_on_process(struct recording *recording, const struct heap_account *account,
			    struct span status, uint64_t earlier_bytes)
{
	if (!recording->options->delay_ns &&
	    heap_resident_bytes(status) > earlier_bytes + ORDINARY_RESIDENT_BYTES +
						  ORDINARY_RESIDENT_FACTOR * account->most_bytes)
		recording_note(
			recording,
			"Most of the %smemory of %.*s did not come from malloc. " BLIND_SPOTS,
			earlier_bytes ? "new " : "", SPAN_ARG(procfs_field(status, "Name")));
}

void heap_advise_unhooked(struct recording *recording, struct span function, struct span path)
{
	path = span_base_name(path);
	if (!function.len)
		recording_warn(recording,
			       "The allocator in %.*s cannot be hooked safely, so its allocations "
			       "are missing.",
			       SPAN_ARG(path));
	else
		recording_note(
			recording,
			"%.*s in %.*s cannot be hooked safely, so its allocations are missing "
			"unless it gets them from malloc.",
			SPAN_ARG(span_starts(function, "_Zn") ? SPAN("operator new") : function),
			SPAN_ARG(path));
}

void heap_advise_rust_allocator(struct recording *recording)
{
	recording_note(recording,
		       "The program has a #[global_allocator] that is written in Rust. Calls that "
		       "the compiler has inlined are not seen, so freed memory may pass for a "
		       "leak. None is inlined if the allocator is declared in a library crate and "
		       "LTO is off.");
}

/* Nobody should learn only after days that an allocator was not seen. */
static void warn(struct recording *recording, enum remedy remedy, struct span name,
		 const char *fault)
{
	struct buffer note = {0};
	buffer_printf(&note, "%.*s %s", SPAN_ARG(name), fault);
	remedy_append(&note, remedy, 0);
	recording_warn(recording, "%s", buffer_string(&note));
	buffer_release(&note);
}

static void advise_nameless(struct recording *recording, const char *allocator)
{
	warn(recording, REMEDY_KEEP_SYMBOLS, span_of(allocator),
	     "is linked in without its symbols, so its allocations are missing.");
}

void heap_advise_on_graft(struct recording *recording, const struct graft *graft)
{
	const struct allocator_survey *survey = &graft->survey;
	for (size_t i = 0; i < graft->gaps.count; i++)
		heap_advise_unhooked(recording, span_of(graft->gaps.items[i].function),
				     graft->gaps.items[i].path);
	if (survey->nameless_allocator && !survey->has_debug_file)
		advise_nameless(recording, survey->nameless_allocator);
}

void heap_advise_on_mappings(struct recording *recording, struct intmap *seen, pid_t pid,
			     struct span maps, enum heap_mappings_age age)
{
	for (struct procfs_mapping mapping; procfs_next_mapping(&maps, &mapping);) {
		struct span name = span_base_name(mapping.map.path);
		if (!mapping.executable || intmap_get(seen, mapping.map.inode) != INTMAP_NONE)
			continue;
		intmap_put(seen, mapping.map.inode, 0);
		if (age == HEAP_MAPPINGS_ENTERED ||
		    (age == HEAP_MAPPINGS_PRELOADED && span_contains(name, ".so")))
			continue;
		struct allocator_survey survey = {0};
		allocator_survey_add(&survey, pid, &mapping.map,
				     &recording->options->naming.symbols);
		if (survey.nameless_allocator)
			advise_nameless(recording, survey.nameless_allocator);
		else if (survey.binaries.count && age == HEAP_MAPPINGS_LATER)
			warn(recording, REMEDY_ATTACH_ONCE_LOADED, name,
			     "was loaded late with an allocator, whose allocations are missing.");
		allocator_survey_release(&survey);
	}
}

void heap_advise_on_result(struct recording *recording, const struct heap_ledger *ledger)
{
	uint64_t total = heap_ledger_total_bytes(ledger), peak = heap_ledger_peak_bytes(ledger);
	if (total < NEXT_TO_NOTHING_BYTES && !recording->notes.count)
		recording_note(recording, "Only %s came from malloc%s. " BLIND_SPOTS,
			       describe(recording, total),
			       recording->options->pids.count
				       ? " while we watched, and older blocks are not shown"
				       : "");
	bool mostly_freed =
		peak >= NOTABLE_PEAK_BYTES && peak / NOTABLE_PEAK_FACTOR > recording->total_weight;
	if (recording->options->heap == HEAP_LIVE && peak &&
	    (mostly_freed || !recording->total_weight))
		remedy_note(recording, REMEDY_OTHER_HEAP_VIEWS,
			    "The heap peaked at %s, but %s was freed by the end.",
			    describe(recording, peak), recording->total_weight ? "most" : "all");
}
