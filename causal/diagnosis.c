/* What only the run itself can tell about an empty or doubtful result. */
#include "causal/candidates.h"
#include "causal/trial.h"

#define ENOUGH_CPU_NS 50000000u /* to expect the hot code to have been sampled */
#define MANY_WAITS 50u
#define MANY_THREADS 50u
#define SHORT_THREAD_NS 20000000u
#define MUCH_CUT_SHARE 0.1
#define MUCH_UNSEEN_SHARE 0.1

static void explain_no_points(const struct shared *shared, struct buffer *out)
{
	if (shared->health.forked_points)
		journal_note(
			out,
			"Progress points were reached only in forked child processes, which are "
			"not profiled. Run the program in the foreground, as one process.");
	else if (!shared->point_count)
		journal_note(out,
			     "No progress point was reached. Mark where a unit of work is done, "
			     "with CAUSAL_PROGRESS() from <flamekit/causal.h> or with "
			     "stackcausal::progress!(), or measure whole runs with --end-to-end.");
}

/* Names the points that cannot be measured. Returns whether there is one that can. */
static bool explain_points(const struct shared *shared, struct buffer *out)
{
	bool any = false;
	for (uint32_t i = 0; i < shared->point_count && i < SHARED_POINTS; i++) {
		const struct shared_point *point = &shared->points[i];
		struct span name = {point->name, strnlen(point->name, sizeof point->name)};
		size_t visits = point->visits.count;
		if (point->is_latency && (!visits || !point->begins.count))
			journal_note(out,
				     "The latency point '%.*s' %s. A begin and its end must have "
				     "the same name.",
				     SPAN_ARG(name),
				     visits ? "ended, but never began" : "began, but never ended");
		else if (visits < 2)
			journal_note(out,
				     "The point '%.*s' was reached only once: the run was too "
				     "short, or the point is not where a unit of work is done.",
				     SPAN_ARG(name));
		else
			any = true;
	}
	return any;
}

/* The C library's memset() runs as __memset_avx2_unaligned_erms or the like, so a function whose
 * name only contains the word is offered. */
static void explain_word(const struct survey *survey, struct span word, struct buffer *out)
{
	const char *similar = NULL;
	for (size_t i = 0; i < survey->code_of_frame.count; i++) {
		name_id code = survey->code_of_frame.items[i];
		if (code == NAME_NONE)
			continue;
		if (candidates_is_named(survey, code, word))
			return;
		struct span function =
			names_text(survey->labels, survey->codes.items[code].function);
		if (!similar && span_contains(function, word.ptr))
			similar = function.ptr;
	}
	char *note =
		similar ? mem_format("'%s' was never sampled. Did you mean %s?", word.ptr, similar)
			: mem_format("'%s' was never sampled: it is misspelt, takes next to no "
				     "time, or was inlined in a build without debug info.",
				     word.ptr);
	journal_passing_note(out, note);
	free(note);
}

static void explain_unmatched(const struct trial *trial, struct buffer *out)
{
	const struct names *only = trial->campaign->settings->only;
	for (name_id word = 0; only && word < names_count(only); word++)
		explain_word(&trial->survey, names_text(only, word), out);
}

static void explain_candidates(struct trial *trial, size_t count, struct buffer *out)
{
	struct module *program = trial->places.program;
	if (trial->survey.cpu_ns < ENOUGH_CPU_NS && !count) {
		journal_note(out,
			     "The program used next to no processor time: the run was too short, "
			     "it mostly waits (see flamegraph --wall), or it leaves the work to "
			     "child processes, which are not profiled.");
		return;
	}
	if (!program) {
		journal_note(
			out,
			"No function could be named, because the program's memory map could not be "
			"read. "
			"Only root may read it once the program has made itself non-dumpable.");
		return;
	}
	/* First, since missing names are the likeliest cause of what follows. */
	if (module_status(program) >= MODULE_NO_DEBUG_INFO) {
		struct buffer text = {0};
		module_explain(program, &text);
		journal_note(out, "%s", buffer_string(&text));
		buffer_release(&text);
	}
	explain_unmatched(trial, out);
	if (!count && !trial->campaign->settings->only)
		journal_note(out, "None of your own functions was seen to take time. Name "
				  "candidates, which may be in libraries, with --only.");
}

static void explain_sampling(const struct trial *trial, struct buffer *out)
{
	const struct shared *shared = trial->target.shared;
	const struct survey *survey = &trial->survey;
	if (shared->health.unsampled_threads)
		journal_note(out, "Some threads could not be sampled, so gains may be too low.");
	if (shared->health.coarse_threads)
		journal_note(
			out,
			"Threads were sampled only at the scheduler's tick, because perf events "
			"were refused (kernel.perf_event_paranoid above 2, or a container). Gains "
			"may be off if threads hand over work every few milliseconds.");
	if ((double)survey->cut_ns > MUCH_CUT_SHARE * (double)survey->cpu_ns || shared->places_full)
		journal_note(out, "Many stacks could not be followed to their root, so callers may "
				  "be missing and their gains too low.");
	if (shared->health.refused_points)
		journal_note(out, "Only the first %u progress points were followed.",
			     SHARED_POINTS);
}

/* With one thread there is nobody to pause, and waits do not matter. */
static void explain_waits(const struct trial *trial, struct buffer *out)
{
	const struct shared *shared = trial->target.shared;
	const struct health *health = &shared->health;
	uint64_t wakes = health->wakes, cpu_ns = trial->survey.cpu_ns;
	uint64_t notable = MANY_WAITS + wakes / 4 + cpu_ns / 50000000;
	if (health->threads < 2)
		return;
	uint64_t run_ns = trial->target.end_ns - trial->target.start_ns;
	if (health->unseen_waits > notable &&
	    (double)health->unseen_ns > MUCH_UNSEEN_SHARE * (double)run_ns)
		journal_note(out,
			     "Threads often waited in ways that cannot be seen: stdio, malloc, the "
			     "disk, io_uring, or futexes without the C library, as in OpenMP. If "
			     "they were waiting for each other, gains may be too low.");
	if (health->outside_wakes > notable)
		journal_note(out, "Threads were often woken by network sockets or other processes, "
				  "which were taken to be no faster than now. If that input comes "
				  "from the program's own threads, gains may be too low.");
	if (health->threads > MANY_THREADS && cpu_ns / health->threads < SHORT_THREAD_NS)
		journal_note(out,
			     "The program starts a thread for each small task. The gains assume "
			     "that each finds a free processor; with few of those, it may "
			     "really wait behind its creator. A pool of threads avoids that.");
	if (wakes > MANY_WAITS && wakes * shared->sample_period_ns > cpu_ns)
		journal_note(out, "Threads woke each other more often than they were sampled, so "
				  "gains may be off. A higher --frequency helps.");
}

void diagnosis_write(struct trial *trial, size_t candidate_count, struct buffer *out)
{
	const struct shared *shared = trial->target.shared;
	if (!shared->owner_pid) {
		journal_note(out, "The profiler could not be loaded into the program: the binary "
				  "is static, set-user-ID, or built for another C library. Link it "
				  "dynamically; for Rust, use a -gnu target without crt-static.");
		return;
	}
	if (!trial->campaign->settings->end_to_end && !explain_points(shared, out)) {
		explain_no_points(shared, out);
		return;
	}
	size_t before = out->len;
	explain_candidates(trial, candidate_count, out);
	if (!trial->experiment_count && (candidate_count || out->len == before))
		journal_note(out,
			     "The run was too short for a single experiment, which takes a few "
			     "visits of a progress point and a third of a second. Give the program "
			     "more work, or measure whole runs with --end-to-end.");
	if (!trial->experiment_count)
		return;
	explain_sampling(trial, out);
	explain_waits(trial, out);
}
