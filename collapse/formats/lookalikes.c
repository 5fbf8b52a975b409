#include "collapse/formats/lookalikes.h"

#include "core/base/memory.h"

#define GO_TEXT "is one of Go's profiles as text; fetch it without debug=1 or debug=2"

/* Told by the first line. */
static const struct {
	const char *start, *part, *explanation;
} lookalikes[] = {
	{"# To display the perf.data header info", "",
	 "is the output of `perf report`; give the perf.data file, or the output of `perf script`"},
	{"goroutine profile: total ", "", GO_TEXT},
	{"threadcreate profile: total ", "", GO_TEXT},
	{"heap profile: ", " @ heap/", GO_TEXT},
	{"goroutine ", "]:", GO_TEXT},
	{"v8-version,", "", "is a log of `node --prof`; record with `node --cpu-prof`"},
	{"startup\ttime=", "", "is a causal profile, which `stackcausal FILE` reads"},
	{"# callgrind format", "",
	 "is in callgrind's format, which KCachegrind reads and flamekit only writes"},
	{"{", "speedscope.app/file-format-schema",
	 "is in speedscope's format, which flamekit only writes"},
};

const char *lookalike_explain(struct span head)
{
	struct span line = span_cut(&head, '\n');
	for (size_t i = 0; i < COUNT_OF(lookalikes); i++)
		if (span_starts(line, lookalikes[i].start) &&
		    (!*lookalikes[i].part || span_contains(line, lookalikes[i].part)))
			return lookalikes[i].explanation;
	return NULL;
}

const char *lookalike_explain_unclaimed(struct span head)
{
	head = span_trim_start(head);
	struct span line = span_trim(span_cut(&head, '\n')), rest = line;
	if (span_find_char(line, ';') == SPAN_NONE)
		return NULL;
	if (span_is_digits(span_cut_word(&rest)))
		return "has each count before its stack; folded stacks look like \"main;parse 12\"";
	struct span count = span_cut_last_word(&line);
	size_t comma = span_find_last_char(count, ',');
	if (comma != SPAN_NONE && span_is_digits(span_drop(count, comma + 1)))
		return "has a comma in or before a count; folded stacks look like \"main;parse "
		       "1234.5\"";
	return NULL;
}
