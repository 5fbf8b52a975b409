#include "causal/report.h"
#include "tests/fuzz/target.h"

#include <math.h>

static void check_and_report(const struct results *results)
{
	struct analysis *analysis = analysis_new(results);
	for (size_t i = 0; i < analysis->points.count; i++) {
		const struct point_result *point = &analysis->points.items[i];
		for (size_t j = 0; j < point->curves.count; j++) {
			const struct curve *curve = &point->curves.items[j];
			if (!isfinite(curve->headline.gain) || curve->headline.gain > 1.001 ||
			    !(curve->phase >= 0 && curve->phase <= 1))
				abort();
		}
	}
	struct buffer out = {0};
	causal_report_table(&out, analysis);
	if (span_find_char(buffer_span(&out), '\033') != SPAN_NONE)
		abort();
	causal_report_json(&out, analysis);
	causal_report_svg(&out, analysis);
	buffer_release(&out);
	analysis_free(analysis);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct error err;
	struct results *results = results_new();
	struct input *input =
		input_from_memory("fuzz", (struct span){(const char *)data, size}, &err);
	if (input && results_read(results, input, &err))
		check_and_report(results);
	input_close(input);
	results_free(results);
	return 0;
}
