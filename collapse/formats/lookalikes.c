#include "collapse/formats/lookalikes.h"

#include "collapse/text/json_input.h"
#include "core/base/memory.h"

#define HEADER_BYTES 1024
#define MOST_PREAMBLE_LINES 3

#define GO_TEXT "is one of Go's profiles as text; fetch it without debug=1 or debug=2"
#define PERF_REPORT \
	"is the output of `perf report`; give the perf.data file, or the output of `perf script`"
#define CALLGRIND                                                                                 \
	"is in callgrind's format, which holds calls but no whole stacks. KCachegrind reads it; " \
	"for a flame graph, run `flamegraph -- PROGRAM`"
#define WEB_PAGE                                                                                 \
	"is a web page. If async-profiler wrote it, convert it with `jfrconv -o collapsed FILE " \
	"out.folded`; if it was downloaded, fetch the raw file"
#define RECORD_HEAP "`flamegraph --heap -- PROGRAM`"

/* Told by how a line at the top starts, and by a part of what follows within HEADER_BYTES. */
static const struct {
	const char *start, *part, *explanation;
} lookalikes[] = {
	{"# To display the perf.data header info", "", PERF_REPORT},
	{"# Total Lost Samples: ", "", PERF_REPORT},
	{"# Samples: ", "# Event count", PERF_REPORT},
	{"Performance counter stats for ", "",
	 "is the output of `perf stat`, which has no stacks; record with `perf record -g`"},
	{"goroutine profile: total ", "", GO_TEXT},
	{"threadcreate profile: total ", "", GO_TEXT},
	{"heap profile: ", " @ heap/", GO_TEXT},
	{"goroutine ", "]:\n", GO_TEXT},
	{"goroutine ", "]:\r", GO_TEXT},
	{"--- mutex:", "cycles/second=", GO_TEXT},
	{"--- contention:", "cycles/second=", GO_TEXT},
	{"--- symbol", "binary=",
	 "is the output of `jeprof --raw`; give the heap dump, or convert it with `jeprof "
	 "--collapsed FILE`"},
	{"<!DOCTYPE html", "", WEB_PAGE},
	{"<html", ">", WEB_PAGE},
	{"v8-version,", "", "is a log of `node --prof`; record with `node --cpu-prof`"},
	{"startup\ttime=", "", "is a causal profile, which `stackcausal FILE` reads"},
	{"# callgrind format", "", CALLGRIND},
	{"version: 1", "\ncreator: ", CALLGRIND},
	{"desc: ", "\nevents: ", CALLGRIND},
	{"desc: ", "\ntime_unit: ",
	 "is a heap profile of Valgrind's massif, which `ms_print FILE` reads; for a flame graph, "
	 "run " RECORD_HEAP},
	{"Flat profile:", "Each sample counts",
	 "is a report of gprof, which holds no whole stacks; run `flamegraph -- PROGRAM`"},
	{"# tracer: ", "",
	 "is a trace of ftrace; to have stacks, record with `perf record -g -e EVENT`"},
	{"Attaching to ", "outstanding allocations",
	 "is the output of bcc's memleak; for a flame graph, run " RECORD_HEAP},
};

static const struct {
	struct span magic;
	const char *explanation;
} binary_lookalikes[] = {
#define MAGIC(literal)                       \
	{                                    \
		literal, sizeof(literal) - 1 \
	}
	{MAGIC("FLR\0"), "is a Java Flight Recorder file; convert it with async-profiler's "
			 "`jfrconv -o collapsed FILE out.folded`"},
	{MAGIC("JAVA PROFILE 1.0"),
	 "is a Java heap dump, which holds objects and no samples; VisualVM reads it"},
	{MAGIC("gmon\1\0"), "is gprof's data, which holds no whole stacks; `gprof PROGRAM FILE` "
			    "reads it. For a flame graph, run `flamegraph -- PROGRAM`"},
	{MAGIC("go 1."),
	 "is an execution trace of Go; convert it with `go tool trace -pprof=sched FILE`"},
	{MAGIC("Nettrace"),
	 "is a .NET trace; convert it with `dotnet-trace convert --format speedscope FILE`"},
	{MAGIC("memray\0"), "is a capture of memray, which `memray flamegraph FILE` draws"},
	{MAGIC("rbspy0"), "is rbspy's raw data; convert it with `rbspy report --format collapsed "
			  "--input FILE --output out.folded`"},
	{MAGIC("Ftrace!\0"),
	 "is part of uftrace's data; convert its folder with `uftrace dump --flame-graph -d DIR`"},
	{MAGIC("\x17\x08\x44tracing"),
	 "is a trace of trace-cmd, which `trace-cmd report FILE` reads"},
	{MAGIC("SIMPLEPERF\1"),
	 "is a report of simpleperf; convert the perf.data that it came from "
	 "with simpleperf's `stackcollapse.py`"},
	{MAGIC("MMPD"),
	 "is a self-profile of rustc; measureme's `stack_collapse FILE` converts it"},
	{MAGIC("\x81rforpl\xff"), "holds LLVM's counters for profile-guided optimisation, which "
				  "have no stacks; `llvm-profdata show FILE` reads it"},
	{MAGIC("DTiJ"), "is a jitdump file, which only names code; give the recording"},
	{MAGIC("\x89PNG"), "is a picture, a binary file that holds no profile; give the SVG"},
	{MAGIC("%PDF-"), "is a PDF, which holds no profile; give the SVG"},
};

/* Told by a key, once no format has claimed the file. */
static const struct {
	const char *key, *explanation;
} json_lookalikes[] = {
	{"dhatFileVersion", "is a heap profile of DHAT, which Valgrind's dh_view.html reads; for a "
			    "flame graph, run " RECORD_HEAP},
	{"cost_centres", "is GHC's profile as JSON; run the program with `+RTS -p`, not -pj"},
	{"missed_samples",
	 "is a profile of stackprof; convert it with `stackprof --stackcollapse`"},
	{"root_frame", "is pyinstrument's JSON; have it write `-r speedscope`"},
	{"frame_records", "is a session of pyinstrument; convert it with `pyinstrument --load FILE "
			  "-r speedscope`"},
	{"node_fields", "is a heap snapshot of V8, which holds objects and no stacks; record with "
			"`node --heap-prof`"},
	{"linux-perf-json-version",
	 "is the output of `perf data convert`; give the perf.data file"},
	{"sampleStackTraces", "is a timeline of Safari; speedscope imports it, and exports JSON "
			      "that is read here"},
	{"instrumentTypes", "is a timeline of Safari; speedscope imports it, and exports JSON that "
			    "is read here"},
};

/* "v 10400 3": its version and that of the file, and then the program. */
static bool is_heaptrack(struct span line, struct span rest)
{
	uint64_t version;
	return span_eat(&line, "v ") && span_hex_to_u64(span_cut_word(&line), &version) &&
	       version >= 0x10000 && rest.len > 1 && rest.ptr[1] == ' ';
}

static const char *explain_line(struct span top)
{
	for (size_t i = 0; i < COUNT_OF(lookalikes); i++)
		if (span_starts(top, lookalikes[i].start) &&
		    (!*lookalikes[i].part || span_contains(top, lookalikes[i].part)))
			return lookalikes[i].explanation;
	struct span line = span_cut(&top, '\n');
	if (is_heaptrack(line, top))
		return "is a recording of heaptrack; convert it with `heaptrack_print -f FILE "
		       "--flamegraph-cost-type peak -F out.folded`, or record with " RECORD_HEAP;
	return NULL;
}

const char *lookalike_explain(struct span head)
{
	head = span_take(head, HEADER_BYTES);
	bool has_nul = span_find_char(head, '\0') != SPAN_NONE;
	for (size_t i = 0; i < COUNT_OF(binary_lookalikes); i++) {
		struct span magic = binary_lookalikes[i].magic;
		/* A folded stack may start with any word. */
		if (span_equal(span_take(head, magic.len), magic) &&
		    (has_nul || !char_is_letter(magic.ptr[0])))
			return binary_lookalikes[i].explanation;
	}
	const char *explanation = NULL;
	for (int i = 0; !explanation && i <= MOST_PREAMBLE_LINES; i++) {
		head = span_trim_start(head);
		struct span top = head, line = span_cut(&head, '\n');
		if (span_find_char(line, ';') == SPAN_NONE)
			explanation = explain_line(top);
	}
	return explanation;
}

const char *lookalike_explain_unclaimed(struct span head)
{
	if (json_input_is_all(head)) {
		for (size_t i = 0; i < COUNT_OF(json_lookalikes); i++)
			if (json_input_has_key(head, json_lookalikes[i].key))
				return json_lookalikes[i].explanation;
		return NULL;
	}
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
