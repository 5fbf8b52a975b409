#include "record/sources/heap/heap_advice.h"

#include "record/model/recording.h"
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

#define ALLOCATOR_ADVICE                                                                          \
	"--heap does not see a custom allocator, such as a Rust #[global_allocator] of jemalloc " \
	"or "                                                                                     \
	"mimalloc, nor memory from mmap. Build with the system allocator to see it."

static const char *describe(struct recording *recording, uint64_t bytes)
{
	struct buffer text = {0};
	weight_describe(&text, (double)bytes, UNIT_BYTES, NULL);
	const char *kept = recording_keep(recording, buffer_span(&text));
	buffer_release(&text);
	return kept;
}

void heap_advise_on_process(struct recording *recording, const struct heap_account *account,
			    struct span status)
{
	uint64_t most = KIB * procfs_field_number(status, "VmHWM");
	uint64_t of_files = KIB * (procfs_field_number(status, "RssFile") +
				   procfs_field_number(status, "RssShmem"));
	uint64_t own = most > of_files ? most - of_files : 0;
	if (!recording->options->delay_ns &&
	    own > ORDINARY_RESIDENT_BYTES + ORDINARY_RESIDENT_FACTOR * account->most_bytes)
		recording_note(
			recording,
			"Most of the memory of %.*s did not come from malloc. " ALLOCATOR_ADVICE,
			SPAN_ARG(procfs_field(status, "Name")));
}

void heap_advise_own_malloc(struct recording *recording, const char *program_path)
{
	recording_note(
		recording,
		"%.*s has a malloc of its own, as with a statically linked jemalloc or a "
		"sanitizer, so --heap does not see its allocations. Build it with the system "
		"allocator, or link the custom allocator as a shared library.",
		SPAN_ARG(span_base_name(span_of(program_path))));
}

void heap_advise_on_result(struct recording *recording, const struct heap_ledger *ledger)
{
	uint64_t total = heap_ledger_total_bytes(ledger), peak = heap_ledger_peak_bytes(ledger);
	if (total < NEXT_TO_NOTHING_BYTES && !recording->notes.count)
		recording_note(recording,
			       "Only %s came from malloc. If you expected more: " ALLOCATOR_ADVICE
			       " Nor does it see a static binary that the command starts.",
			       describe(recording, total));
	bool mostly_freed =
		peak >= NOTABLE_PEAK_BYTES && peak / NOTABLE_PEAK_FACTOR > recording->total_weight;
	if (recording->options->heap == HEAP_LIVE && peak &&
	    (mostly_freed || !recording->total_weight))
		recording_note(
			recording,
			"The heap peaked at %s, but %s was freed by the end. --heap=peak shows "
			"who held it, and --heap=total all that was allocated.",
			describe(recording, peak), recording->total_weight ? "most" : "all");
}

bool heap_library_is_absent(pid_t pid)
{
	struct buffer maps = {0};
	bool absent = procfs_read_maps(&maps, pid) && maps.len &&
		      !span_contains(buffer_span(&maps), "/" HEAP_LIBRARY);
	buffer_release(&maps);
	return absent;
}
