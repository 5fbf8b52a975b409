/* perf.data files, which record/ unwinds and names. */
#include "collapse/formats/perf/perf_data.h"

#include "collapse/formats/format.h"
#include "record/perfdata/perf_data.h"

static enum format_match detect_perf_data(struct span head)
{
	return perf_data_recognise(head) ? MATCH_SURE : MATCH_NO;
}

void perf_data_adopt_naming(struct record_options *naming, const struct collapse_options *options)
{
	naming->split_threads |= options->include_tid;
	naming->include_pid = options->include_pid;
	naming->include_addresses = options->include_addresses;
	naming->annotate_kernel = options->annotate_kernel;
	naming->annotate_jit = options->annotate_jit;
	naming->symbols.lines |= options->include_srcline;
	naming->symbols.no_demangle |= options->no_demangle;
}

struct recording *perf_data_load(struct input *input, const struct collapse_options *options,
				 struct record_options *naming, struct error *err)
{
	*naming = (struct record_options){
		.skip_after = options->skip_after,
		.symbols = options->symbols,
		.keep_timeline = options->keep_timeline,
	};
	perf_data_adopt_naming(naming, options);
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
	.detect = detect_perf_data,
	.read = read_perf_data,
};
