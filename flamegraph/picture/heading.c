#include "flamegraph/picture/heading.h"

#include <math.h>
#include <stdio.h>

/* A smaller share is not worth a place in the heading. */
#define LEAST_LEADING_SHARE 0.0005

void heading_add_amount(struct buffer *out, const struct profile *profile,
			const struct render_options *options, double weight)
{
	weight *= options->factor;
	if (options->count_name)
		weight_describe(out, weight, UNIT_SAMPLES, options->count_name);
	else
		weight_describe(out, weight, profile->unit,
				profile->unit == UNIT_EVENTS ? profile->event : NULL);
}

static const char *default_title(const struct profile *profile,
				 const struct render_options *options)
{
	if (options->flame_chart)
		return "Flame Chart";
	if (profile->differential)
		return "Differential Flame Graph";
	return options->inverted ? "Icicle Graph" : "Flame Graph";
}

static struct buffer *next_fact(struct buffer *facts)
{
	if (facts->len)
		buffer_add_string(facts, " · ");
	return facts;
}

static const char *event_in_words(const char *event)
{
	static const char *const words[][2] = {
		{"cpu-clock", "CPU time"},
		{"task-clock", "CPU time"},
		{"wall", "thread time, running or not"},
		{"off-cpu", "waiting"},
	};
	for (size_t i = 0; i < COUNT_OF(words); i++)
		if (span_starts(span_of(event), words[i][0]))
			return words[i][1];
	return event;
}

static void add_facts(struct buffer *facts, const struct profile *profile,
		      const struct render_options *options)
{
	double total = weight_to_double(profile->total);
	if (profile->differential) {
		double before = weight_to_double(profile->total_before);
		heading_add_amount(facts, profile, options, before);
		buffer_add_string(facts, " → ");
		heading_add_amount(facts, profile, options, total);
		if (before > 0)
			buffer_printf(facts, " (%+.1f%%)", 100 * (total - before) / before);
		return;
	}
	if (profile->duration_ns) {
		weight_describe(facts, (double)profile->duration_ns, UNIT_NANOSECONDS, NULL);
		buffer_add_string(facts, " elapsed");
	}
	if (profile->sample_count && profile->unit != UNIT_SAMPLES)
		weight_describe(next_fact(facts), (double)profile->sample_count, UNIT_SAMPLES,
				NULL);
	heading_add_amount(next_fact(facts), profile, options, total);
	if (profile->event && profile->unit != UNIT_EVENTS && !options->count_name)
		buffer_printf(facts, " of %s", event_in_words(profile->event));
}

/* The self weight, or its change. */
static double measure(const struct ranking_row *row)
{
	return weight_to_double(row->self) - weight_to_double(row->self_before);
}

static bool precedes(const struct ranking_row *a, const struct ranking_row *b)
{
	double difference = fabs(measure(a)) - fabs(measure(b));
	return difference != 0 ? difference > 0 : span_compare(a->name, b->name) < 0;
}

/* The rows with the largest measures, in order. */
static size_t pick_rows(const struct ranking *ranking, double least,
			const struct ranking_row **picked)
{
	size_t count = 0;
	for (size_t i = 0; i < ranking->rows.count; i++) {
		const struct ranking_row *row = &ranking->rows.items[i];
		if (fabs(measure(row)) <= least)
			continue;
		for (size_t place = 0; place < count; place++) {
			const struct ranking_row *held = picked[place];
			if (precedes(row, held)) {
				picked[place] = row;
				row = held;
			}
		}
		if (count < HEADING_MAX_LEADERS)
			picked[count++] = row;
	}
	return count;
}

static void find_leaders(struct heading *heading, const struct profile *profile,
			 const struct coloring *coloring, enum ranking_scope scope, double whole)
{
	const struct ranking_row *rows[HEADING_MAX_LEADERS];
	size_t count = pick_rows(&heading->ranking, whole * LEAST_LEADING_SHARE, rows);
	heading->leader_count = count;
	double largest = 0;
	for (size_t i = 0; i < count; i++) {
		struct leader *leader = &heading->leaders[i];
		double amount = measure(rows[i]);
		largest = fmax(largest, fabs(amount));
		*leader = (struct leader){
			.name = rows[i]->name.ptr,
			.bar = fabs(amount) / largest,
			.color = amount > 0 ? coloring->more : coloring->less,
		};
		snprintf(leader->figure, sizeof leader->figure,
			 profile->differential ? "%+.1f%%" : "%.1f%%", 100 * amount / whole);
		if (coloring->scheme == SCHEME_NAME || coloring->scheme == SCHEME_ORIGIN)
			leader->color = coloring->of_name[rows[i]->frame];
	}

	bool own = scope == RANKING_OWN;
	if (profile->differential) {
		heading->caption = own ? "Your largest changes" : "Largest changes";
		heading->caption_detail = "as a share of the earlier total";
	} else {
		heading->caption = own ? "Your heaviest functions" : "Heaviest functions";
		heading->caption_detail =
			own ? "each with the library code that it calls" : "without what they call";
	}
}

void heading_init(struct heading *heading, const struct profile *profile,
		  const struct coloring *coloring, const struct render_options *options,
		  double full_weight)
{
	*heading = (struct heading){.title = options->title};
	if (!heading->title)
		heading->title = profile->command && !profile->differential
					 ? profile->command
					 : default_title(profile, options);
	struct buffer *facts = &heading->facts_text;
	add_facts(facts, profile, options);
	if (profile->command && heading->title != profile->command)
		buffer_add_string(next_fact(facts), profile->command);
	heading->facts = buffer_string(facts);

	double before = weight_to_double(profile->total_before);
	double whole = before > 0 ? before : full_weight;
	enum ranking_scope scope = coloring->tells_own_code ? RANKING_OWN : RANKING_ALL;
	ranking_init_self(&heading->ranking, profile, scope);
	find_leaders(heading, profile, coloring, scope, whole);
	if (!heading->leader_count && scope == RANKING_OWN) {
		ranking_recount_self(&heading->ranking, profile, RANKING_ALL);
		find_leaders(heading, profile, coloring, RANKING_ALL, whole);
	}
}

void heading_release(struct heading *heading)
{
	ranking_release(&heading->ranking);
	buffer_release(&heading->facts_text);
}
