#include "record/sinks/runs.h"

#include "record/model/period.h"

bool runs_init(struct runs *runs, const struct record_options *options, struct keeper *keeper,
	       struct error *err)
{
	*runs = (struct runs){*options, keeper, recording_new(options, err)};
	if (!runs->sum)
		return false;
	runs->sum->keep_samples = true;
	runs->options.relative = runs->sum;
	runs->options.keep_samples = true;
	runs->options.output = runs->options.save = NULL;
	runs->options.snapshots = (struct snapshot_sink){0};
	return true;
}

static void add_to_sum(struct runs *runs, struct recording *run)
{
	for (size_t i = 0; i < run->samples.count; i++) {
		uint64_t *time_ns = &run->samples.items[i].time_ns;
		if (*time_ns < run->start_ns)
			*time_ns = run->start_ns;
	}
	/* What was live at the end of each run is added up. */
	run->is_state = false;
	ARRAY_PUSH(&runs->sum->run_starts, run->start_ns);
	keeper_save_part(runs->keeper, run);
	period_merge(runs->sum, run);
	/* The next run is not to share the processors with our look-ups. */
	recording_finish(runs->sum);
}

bool runs_add(struct runs *runs, struct recording *run, bool was_stopped)
{
	struct recording *sum = runs->sum;
	bool has_failed = run->exit_status && !runs->options.ignore_status;
	bool is_whole = !was_stopped && !has_failed && !run->has_failed;
	size_t number = sum->run_starts.count + 1;
	if (is_whole || number == 1)
		add_to_sum(runs, run);
	if (!is_whole && number == 1)
		recording_note(sum, "The first run did not end well, so it was not repeated.");
	else if (!is_whole)
		recording_note(sum, "Run %zu of %u %s, so only those before it are kept.", number,
			       runs->options.repeat, was_stopped ? "was interrupted" : "failed");
	sum->exit_status = run->exit_status;
	sum->has_failed |= run->has_failed;
	recording_free(run);
	return is_whole && number < runs->options.repeat;
}

struct recording *runs_finish(struct runs *runs)
{
	if (!runs->sum->run_starts.count) {
		recording_free(runs->sum);
		return NULL;
	}
	keeper_save_end(runs->keeper, runs->sum);
	return runs->sum;
}
