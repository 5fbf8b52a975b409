#include "causal/report.h"

#include <math.h>

/* Adding zero turns -0 into 0. */
static double whole_percent(double share)
{
	return round(share * 100) + 0.0;
}

void wording_add_gain(struct buffer *out, const struct estimate *estimate)
{
	buffer_printf(out, "%.0f%% ± ", whole_percent(estimate->gain));
	if (isnan(estimate->margin))
		buffer_add_char(out, '?');
	else
		buffer_printf(out, "%.0f", fmax(whole_percent(estimate->margin), 1));
}

static void add_time(struct buffer *out, double time)
{
	static const char *const units[] = {"ns", "µs", "ms", "s"};
	size_t unit = 0;
	for (; time >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
		time /= 1000;
	buffer_printf(out, "%.*f %s", time < 9.95 ? 1 : 0, time, units[unit]);
}

void wording_add_point(struct buffer *out, const struct point_result *point)
{
	if (point->is_latency)
		buffer_printf(out, "Latency of \"%s\": ", point->name);
	else if (strcmp(point->name, RESULTS_WHOLE_RUN) == 0)
		buffer_add_string(out, "The whole run: ");
	else
		buffer_printf(out, "Throughput at \"%s\": one visit every ", point->name);
	add_time(out, point->baseline_ns);
}

void wording_add_verdict(struct buffer *out, const struct point_result *point)
{
	const struct curve *best = &point->curves.items[0];
	if (!curve_gains(best)) {
		buffer_add_string(out, "No gain stands out from the noise.");
		return;
	}
	buffer_printf(out, "Best bet: making %s %u%% faster gains ", best->name,
		      best->headline.percent);
	wording_add_gain(out, &best->headline);
	buffer_add_char(out, '.');
}

void wording_add_basis(struct buffer *out, const struct analysis *analysis)
{
	buffer_printf(out, "From %zu experiment%s in %zu run%s", analysis->experiment_count,
		      analysis->experiment_count == 1 ? "" : "s", analysis->run_count,
		      analysis->run_count == 1 ? "" : "s");
}
