#include "flamegraph/picture/heading.h"

#include "collapse/analysis/processes.h"

#include <math.h>
#include <stdio.h>

/* A smaller share is not worth a place in the heading. */
#define NAMED_PROCESSES 4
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

void heading_add_measure(struct buffer *out, const struct profile *profile,
			 const struct render_options *options)
{
	static const char *const words[][2] = {
		{"cpu-clock", " of CPU time"},	     {"task-clock", " of CPU time"},
		{"async", " of task time"},	     {"wall", " of thread time"},
		{"off-cpu", " of waiting"},	     {"heap-peak", " in use at the peak"},
		{"heap-total", " allocated in all"}, {"heap", " still in use at the end"},
	};
	if (!profile->event || profile->unit == UNIT_EVENTS || options->count_name)
		return;
	for (size_t i = 0; i < COUNT_OF(words); i++) {
		struct span rest = span_of(profile->event);
		if (span_eat(&rest, words[i][0]) && !span_starts(rest, "-")) {
			buffer_add_string(out, words[i][1]);
			return;
		}
	}
	buffer_printf(out, " of %s", profile->event);
}

bool heading_prefers_amounts(const struct profile *profile, const struct render_options *options)
{
	return profile->unit == UNIT_BYTES && !options->count_name;
}

static void add_processes(struct buffer *facts, const struct profile *profile)
{
	struct process_share shares[NAMED_PROCESSES];
	size_t count = processes_heaviest(profile, shares, COUNT_OF(shares));
	for (size_t i = 0; i < count; i++)
		buffer_printf(i ? facts : next_fact(facts), "%s%.*s %.0f%%",
			      i ? ", " : "heaviest processes: ", SPAN_ARG(shares[i].name),
			      shares[i].percent);
}

static void add_facts(struct buffer *facts, const struct profile *profile,
		      const struct waits *waits, const struct render_options *options)
{
	double total = weight_to_double(profile->total);
	if (profile->differential) {
		findings_add_totals(facts, profile, options->count_name, options->factor);
		struct buffer allowance = {0};
		findings_add_allowance(&allowance, profile);
		if (allowance.len)
			buffer_add(next_fact(facts), buffer_span(&allowance));
		buffer_release(&allowance);
		findings_add_basis(next_fact(facts), profile);
		return;
	}
	if (profile->run_count > 1)
		buffer_printf(facts, "%u runs", profile->run_count);
	if (profile->duration_ns) {
		weight_describe(next_fact(facts), (double)profile->duration_ns, UNIT_NANOSECONDS,
				NULL);
		buffer_add_string(facts, " elapsed");
	}
	if (profile->sample_count && profile->unit != UNIT_SAMPLES)
		weight_describe(next_fact(facts), (double)profile->sample_count, UNIT_SAMPLES,
				NULL);
	heading_add_amount(next_fact(facts), profile, options, total);
	heading_add_measure(facts, profile, options);
	if (waits->measured) {
		buffer_add_string(facts, ": ");
		heading_add_amount(facts, profile, options, fmax(0, total - waits->total));
		buffer_add_string(facts, " running, ");
		heading_add_amount(facts, profile, options, waits->total);
		buffer_add_string(facts, " waiting");
	}
}

/* What the leaders are chosen from and described with. */
struct contest {
	const struct profile *profile;
	const struct coloring *coloring;
	const struct render_options *options;
	enum ranking_scope scope;
	double whole;
};

/* A function's self weight outside idle threads. */
struct candidate {
	const struct ranking_row *row;
	double amount, waiting;
};

/* By function. */
static struct candidate *weigh_candidates(const struct heading *heading,
					  const struct contest *contest)
{
	const struct profile *profile = contest->profile;
	const struct waits *waits = &heading->waits;
	struct candidate *candidates = mem_alloc(heading->ranking.rows.count, sizeof *candidates);
	for (size_t i = 0; i < heading->ranking.rows.count; i++) {
		const struct ranking_row *row = &heading->ranking.rows.items[i];
		candidates[i] = (struct candidate){row, weight_to_double(row->self)};
	}
	if (!waits->measured)
		return candidates;
	struct ranking_map map = ranking_map(&heading->ranking, profile, contest->scope);
	for (node_id node = 1; node < profile->nodes.count; node++) {
		double self = weight_to_double(profile->nodes.items[node].self);
		double idle = waits->idle ? waits->idle[node] : 0;
		name_id owner = map.owners[node];
		if (owner == NAME_NONE)
			continue;
		candidates[owner].amount -= idle;
		if (waits_at(profile, node))
			candidates[owner].waiting += self - idle;
	}
	ranking_map_release(&map);
	return candidates;
}

static bool precedes(const struct candidate *a, const struct candidate *b)
{
	double difference = fabs(a->amount) - fabs(b->amount);
	return difference != 0 ? difference > 0 : span_compare(a->row->name, b->row->name) < 0;
}

/* Those with the largest amounts, in order. */
static size_t pick(const struct candidate *candidates, size_t candidate_count, double least,
		   const struct candidate **picked)
{
	size_t count = 0;
	for (size_t i = 0; i < candidate_count; i++) {
		const struct candidate *candidate = &candidates[i];
		if (fabs(candidate->amount) <= least)
			continue;
		for (size_t place = 0; place < count; place++) {
			const struct candidate *held = picked[place];
			if (precedes(candidate, held)) {
				picked[place] = candidate;
				candidate = held;
			}
		}
		if (count < HEADING_MAX_LEADERS)
			picked[count++] = candidate;
	}
	return count;
}

/* Halves round up, as they do in labels and in the viewer. */
static double percent_of(double amount, double whole)
{
	return round(100 * amount / whole * 10) / 10;
}

static struct leader leader_of(const struct candidate *candidate, const struct contest *contest,
			       double largest, bool tells_waiting)
{
	const struct profile *profile = contest->profile;
	const struct coloring *coloring = contest->coloring;
	double amount = candidate->amount, whole = contest->whole;
	struct leader leader = {
		.name = candidate->row->name.ptr,
		.bar = fabs(amount) / largest,
		.waiting_bar = candidate->waiting / largest,
		.color = coloring->more,
	};
	if (coloring->scheme == SCHEME_NAME || coloring->scheme == SCHEME_ORIGIN)
		leader.color = coloring->of_name[candidate->row->frame];
	struct buffer figure = {0};
	if (heading_prefers_amounts(profile, contest->options))
		heading_add_amount(&figure, profile, contest->options, amount);
	else
		buffer_printf(&figure, "%.1f%%", percent_of(amount, whole));
	snprintf(leader.figure, sizeof leader.figure, "%s", buffer_string(&figure));
	buffer_release(&figure);
	if (tells_waiting)
		snprintf(leader.split, sizeof leader.split, "%.1f%% running, %.1f%% waiting",
			 percent_of(fmax(0, amount - candidate->waiting), whole),
			 percent_of(candidate->waiting, whole));
	return leader;
}

static void find_leaders(struct heading *heading, const struct contest *contest)
{
	struct candidate *candidates = weigh_candidates(heading, contest);
	const struct candidate *picked[HEADING_MAX_LEADERS];
	size_t count = pick(candidates, heading->ranking.rows.count,
			    contest->whole * LEAST_LEADING_SHARE, picked);
	heading->leader_count = count;
	for (size_t i = 0; i < count; i++)
		heading->leaders[i] = leader_of(picked[i], contest, fabs(picked[0]->amount),
						heading->waits.measured);
	free(candidates);
}

static struct leader leader_of_change(const struct heading *heading, const struct contest *contest,
				      const struct finding *finding, double largest)
{
	const struct names *names = heading->ranking.functions.names;
	struct leader leader = {
		.name = names_text(names, names_find(names, finding->row->name)).ptr,
		.bar = fabs(finding->amount) / largest,
		.color = finding->amount > 0 ? contest->coloring->more : contest->coloring->less,
	};
	struct buffer text = {0};
	change_add_figure(&text, finding->self);
	snprintf(leader.figure, sizeof leader.figure, "%s", buffer_string(&text));
	text.len = 0;
	change_add_margin(&text, finding->self);
	heading_add_amount(next_fact(&text), contest->profile, contest->options,
			   finding->self.before);
	buffer_add_string(&text, " → ");
	heading_add_amount(&text, contest->profile, contest->options, finding->self.after);
	snprintf(leader.split, sizeof leader.split, "%s", buffer_string(&text));
	buffer_release(&text);
	return leader;
}

static void find_changes(struct heading *heading, const struct contest *contest)
{
	struct findings findings;
	findings_init(&findings, contest->profile,
		      contest->scope == RANKING_OWN ? RANKING_OWN : RANKING_ALL);
	const struct finding *list = findings.list.items;
	for (size_t i = 0; i < findings.standing_count && i < HEADING_MAX_LEADERS; i++)
		if (fabs(list[i].amount) > contest->whole * LEAST_LEADING_SHARE)
			heading->leaders[heading->leader_count++] =
				leader_of_change(heading, contest, &list[i], fabs(list[0].amount));
	if (!heading->calm) {
		heading->calm = FINDINGS_NOTHING;
		findings_add_sensitivity(&heading->calm_text, &findings, contest->profile);
		heading->calm_detail = buffer_string(&heading->calm_text);
	}
	findings_release(&findings);
}

static void hold_contest(struct heading *heading, const struct contest *contest)
{
	bool own = contest->scope == RANKING_OWN;
	heading->caption_detail =
		own ? "each with the library code that it calls" : "without what they call";
	if (contest->profile->differential) {
		heading->caption = own ? "Your largest changes" : "Largest changes";
		find_changes(heading, contest);
	} else {
		heading->caption = own ? "Your heaviest functions" : "Heaviest functions";
		find_leaders(heading, contest);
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
	waits_init(&heading->waits, profile);
	add_facts(facts, profile, &heading->waits, options);
	/* Where waiting counts, the process with the most idle threads would lead. */
	if (!heading->waits.measured)
		add_processes(facts, profile);
	if (profile->command && heading->title != profile->command)
		buffer_add_string(next_fact(facts), profile->command);
	heading->facts = buffer_string(facts);

	double before = weight_to_double(profile->total_before);
	/* ranking_map(), which tells waiting from running, has no RANKING_NAMED. */
	enum ranking_scope wide = heading->waits.measured ? RANKING_ALL : RANKING_NAMED;
	struct contest contest = {profile, coloring, options,
				  coloring->tells_own_code ? RANKING_OWN : wide,
				  before > 0 ? before : full_weight};
	ranking_init_self(&heading->ranking, profile, contest.scope);
	hold_contest(heading, &contest);
	if (!heading->leader_count && contest.scope == RANKING_OWN) {
		contest.scope = wide;
		ranking_recount_self(&heading->ranking, profile, contest.scope);
		hold_contest(heading, &contest);
	}
}

void heading_release(struct heading *heading)
{
	ranking_release(&heading->ranking);
	waits_release(&heading->waits);
	buffer_release(&heading->facts_text);
	buffer_release(&heading->calm_text);
}
