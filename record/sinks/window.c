#include "record/sinks/window.h"

#include "record/model/options.h"

/* A spike that goes on is written once it fills this part of the window, so that the time before
 * it is still there. */
#define SPIKE_DIVISOR 2
/* A period with room for fewer samples says little about the load. */
#define MIN_EXPECTED_SAMPLES 5

static uint64_t end_of(const struct recording *period)
{
	return period->start_ns + period->duration_ns;
}

/* Of one processor, or of all that are recorded if the target is the machine. */
static double cpu_percent(const struct recording *period)
{
	double running_ns = 0;
	for (size_t i = 0; i < period->stacks.count; i++) {
		const struct recording_stack *stack = &period->stacks.items[i];
		if (!stack->blocked && !stack->ready)
			running_ns +=
				period->unit == UNIT_NANOSECONDS
					? (double)stack->weight
					: 1e9 * (double)stack->sample_count / period->frequency;
	}
	unsigned processors = period->processor_count ? period->processor_count : 1;
	return 100 * running_ns / (double)period->duration_ns / processors;
}

static bool spike_is_due(struct window *window, const struct recording *period)
{
	const struct record_options *options = period->options;
	if (!options->trigger_percent ||
	    (double)period->duration_ns * period->frequency < MIN_EXPECTED_SAMPLES * 1e9)
		return false;
	bool is_high = cpu_percent(period) > options->trigger_percent;
	if (window->is_in_written_spike) {
		window->is_in_written_spike = is_high;
		return false;
	}
	if (is_high && !window->spike_start_ns)
		window->spike_start_ns = period->start_ns;
	if (!window->spike_start_ns ||
	    (is_high && end_of(period) - window->spike_start_ns < options->last_ns / SPIKE_DIVISOR))
		return false;
	window->spike_start_ns = 0;
	window->is_in_written_spike = is_high;
	return true;
}

bool window_add(struct window *window, struct recording *period)
{
	ARRAY_PUSH(&window->periods, period);
	struct recording **periods = window->periods.items;
	size_t old = 0;
	while (end_of(period) - end_of(periods[old]) >= period->options->last_ns)
		recording_free(periods[old++]);
	window->periods.count -= old;
	memmove((void *)periods, (void *)(periods + old), window->periods.count * sizeof(void *));
	return spike_is_due(window, period);
}

void window_release(struct window *window)
{
	for (size_t i = 0; i < window->periods.count; i++)
		recording_free(window->periods.items[i]);
	free((void *)window->periods.items);
	*window = (struct window){0};
}
