#include "collapse/compare/findings.h"

#include "collapse/analysis/counts.h"

#include <math.h>

/* A smaller drift is not worth a mention. */
#define LEAST_NOTED_DRIFT 0.005

static int compare_findings(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;
	if (a->self.stands_out != b->self.stands_out)
		return a->self.stands_out ? -1 : 1;
	double difference = a->self.stands_out ? fabs(b->amount) - fabs(a->amount)
					       : b->self.before + b->self.after -
							 (a->self.before + a->self.after);
	if (difference != 0)
		return difference < 0 ? -1 : 1;
	int order = a->self.stands_out ? 0 : weight_compare(b->row->total, a->row->total);
	return order ? order : span_compare(a->row->name, b->row->name);
}

void findings_init(struct findings *findings, const struct profile *profile,
		   enum ranking_scope scope)
{
	*findings = (struct findings){0};
	ranking_init(&findings->ranking, profile, scope);
	struct function_change *changes = changes_of_functions(profile, &findings->ranking, scope);
	for (size_t i = 0; i < findings->ranking.rows.count; i++) {
		ARRAY_PUSH(&findings->list,
			   (struct finding){&findings->ranking.rows.items[i], changes[i].self,
					    changes[i].total,
					    change_amount(profile, changes[i].self)});
		findings->standing_count += changes[i].self.stands_out;
	}
	mem_sort(findings->list.items, findings->list.count, sizeof *findings->list.items,
		 compare_findings);
	free(changes);
}

void findings_release(struct findings *findings)
{
	free(findings->list.items);
	ranking_release(&findings->ranking);
}

void findings_add_sensitivity(struct buffer *out, const struct findings *findings,
			      const struct profile *profile)
{
	if (findings->standing_count >= findings->list.count)
		return;
	const struct finding *heaviest = &findings->list.items[findings->standing_count];
	double least = heaviest->self.least_shown;
	if (!isfinite(least))
		return;
	/* A function that helps to measure the machine hides that part of its own change. */
	if (profile->comparison.sides[SIDE_BEFORE].paces && !profile->comparison.normalized)
		least /= fmax(1 - heaviest->self.before / weight_to_double(profile->total_before),
			      0.1);
	buffer_printf(out, "a change of %.0f%% in %s would have shown", ceil(100 * least),
		      heaviest->row->name.ptr);
}

const char *findings_event_in_words(const char *event)
{
	static const char *const words[][2] = {
		{"cpu-clock", "CPU time"},
		{"task-clock", "CPU time"},
		{"wall", "thread time, running or not"},
		{"off-cpu", "waiting"},
		{"heap-peak", "heap at the peak"},
		{"heap-total", "heap allocated in total"},
		{"heap", "live heap"},
	};
	for (size_t i = 0; i < COUNT_OF(words); i++)
		if (span_starts(span_of(event), words[i][0]))
			return words[i][1];
	return event;
}

static void add_measured(struct buffer *out, const struct profile *profile, enum side side,
			 const char *noun, double amount)
{
	const struct comparison_side *facts = &profile->comparison.sides[side];
	bool counts_events = facts->unit == UNIT_EVENTS;
	if (noun)
		weight_describe(out, amount, UNIT_SAMPLES, noun);
	else
		weight_describe(out, amount, facts->unit, counts_events ? facts->event : NULL);
	if (profile->comparison.measures_differ && facts->event && !counts_events)
		buffer_printf(out, " of %s", findings_event_in_words(facts->event));
}

void findings_add_totals(struct buffer *out, const struct profile *profile, const char *noun,
			 double factor)
{
	struct change total = changes_of_total(profile);
	noun = noun ? noun : counts_noun(profile);
	add_measured(out, profile, SIDE_BEFORE, noun, total.before * factor);
	buffer_add_string(out, " → ");
	add_measured(out, profile, SIDE_AFTER, noun, total.after * factor);
	if (noise_has_runs(&profile->comparison))
		buffer_add_string(out, " per run");
	if (profile->comparison.measures_differ) {
		buffer_add_string(out, " (different measures)");
	} else if (total.before > 0) {
		buffer_add_string(out, " (");
		change_add_whole(out, total);
		buffer_add_char(out, ')');
	}
}

void findings_add_basis(struct buffer *out, const struct profile *profile)
{
	const struct comparison *comparison = &profile->comparison;
	if (noise_has_runs(comparison))
		buffer_printf(out, "95%% margins from %u and %u runs",
			      comparison->sides[SIDE_BEFORE].run_count,
			      comparison->sides[SIDE_AFTER].run_count);
	else if (noise_is_known(comparison))
		buffer_add_string(out, "95% margins from the sample counts leave out the variation "
				       "between runs; --repeat measures it");
	else
		buffer_add_string(out, "no margins, since the input does not say how many samples "
				       "it holds");
}

void findings_add_allowance(struct buffer *out, const struct profile *profile)
{
	double drift = profile->comparison.drift - 1;
	if (profile->comparison.normalized)
		buffer_add_string(out, "shares are compared");
	else if (fabs(drift) >= LEAST_NOTED_DRIFT)
		buffer_printf(out, "changes allow for a machine that seems %.0f%% %s throughout",
			      100 * fabs(drift), drift > 0 ? "slower" : "faster");
}

void findings_add_method(struct buffer *out, const struct profile *profile)
{
	void (*const phrases[])(struct buffer *, const struct profile *) = {findings_add_basis,
									    findings_add_allowance};
	struct buffer phrase = {0};
	for (size_t i = 0; i < COUNT_OF(phrases); i++) {
		phrase.len = 0;
		phrases[i](&phrase, profile);
		if (!phrase.len)
			continue;
		if (char_is_letter(phrase.data[0]))
			phrase.data[0] &= ~0x20;
		buffer_printf(out, "%s%s.", i ? " " : "", buffer_string(&phrase));
	}
	buffer_release(&phrase);
}
