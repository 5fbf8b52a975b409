/* perf.data files, which record/ unwinds and names. */
#include "collapse/formats/perf/perf_data.h"

#include "collapse/analysis/time_range.h"
#include "collapse/formats/format.h"
#include "record/perfdata/perf_data.h"

static enum format_match detect_perf_data(struct span head)
{
	return perf_data_recognise(head) ? MATCH_SURE : MATCH_NO;
}

struct recording *perf_data_load(struct input *input, const struct collapse_options *options,
				 struct record_options *naming, struct error *err)
{
	*naming = (struct record_options){
		.naming = options->naming,
		.listen = record_print_news,
		.keep_timeline = options->keep_timeline,
		.keep_samples = time_range_is_set(&options->range),
	};
	struct perf_data_choice choice = {options->event_filter, options->count_samples};
	struct recording *recording = recording_new(naming, err);
	if (recording && perf_data_read(recording, input, &choice, err))
		return recording;
	recording_free(recording);
	return NULL;
}

static bool read_perf_data(struct reader *reader, struct error *err)
{
	struct record_options naming;
	struct recording *recording = perf_data_load(reader->input, reader->options, &naming, err);
	if (!recording)
		return false;
	record_fill_profile(recording, reader->profile);
	recording_free(recording);
	return true;
}

const struct format format_perf_data = {
	.name = "perf-data",
	.summary = "a perf.data file",
	.example = "stackcollapse-perf-data perf.data > out.folded",
	.may_be_binary = true,
	.reads_binaries = true,
	.detect = detect_perf_data,
	.read = read_perf_data,
};
