#include "record/sources/timer/sampler_choice.h"

#include "record/perfdata/event_names.h"
#include "record/sources/perf/perf_plan.h"
#include "record/sources/perf/perf_rings.h"
#include "record/sources/timer/timer_fit.h"

static bool counts_time(const struct record_options *options)
{
	struct perf_named_event event;
	struct error ignored;
	return !options->event ||
	       (event_name_parse(options->event, &event, &ignored) && event_name_is_clock(&event) &&
		!event.user_only && !event.kernel_only);
}

static bool timers_fit(const struct record_options *options, struct error *why_not)
{
	if (!options->command || !options->command[0] || options->sudo_flags)
		return error_set(why_not, "it has to start the program itself, without --root");
	if (options->wall || options->off_cpu || !counts_time(options))
		return error_set(why_not, "it measures only CPU time");
	return timer_fits_machine(why_not) && timer_fits_command(options->command[0], why_not);
}

const struct source_kind *sampler_choose(const struct record_options *options, struct error *err)
{
	struct error why_not;
	if (options->sampler == SAMPLER_PTRACE)
		return &source_ptrace;
	if (options->sampler == SAMPLER_PERF)
		return perf_events_allowed(err) ? &source_perf_events : NULL;
	if (options->sampler == SAMPLER_TIMER) {
		if (timers_fit(options, &why_not))
			return &source_timer;
		error_format(err, 0, "cannot use --sampler timer, because %s", why_not.message);
		return NULL;
	}
	bool has_events = perf_events_allowed(&why_not);
	bool is_plain = !options->wall && !options->off_cpu && counts_time(options);
	if (has_events && (options->event || !is_plain || perf_rings_would_be_roomy()))
		return is_plain && arch_native() && (options->command || options->pids.count)
			       ? &source_deep
			       : &source_perf_events;
	return timers_fit(options, &why_not) ? &source_timer : &source_ptrace;
}
