#include "collapse/compare/changes.h"

#include "collapse/analysis/counts.h"

void changes_prepare(struct profile *profile)
{
	if (!profile->differential || profile->comparison.drift > 0)
		return;
	double quantum = counts_quantum(profile);
	struct comparison_side side = {
		.run_count = 1, .quantum = quantum, .unit = profile->unit, .event = profile->event};
	profile->comparison = (struct comparison){.sides = {side, side}, .drift = 1, .scale = 1};
}

struct gathering {
	const struct profile *profile;
	changes_gather *gather;
	const void *context;
	size_t count;
	double *selves, *items;
};

static void gather_items(struct gathering *job)
{
	memset(job->items, 0, job->count * sizeof *job->items);
	job->gather(job->context, job->selves, job->items);
}

/* `run` counts from 1. A cell holds its run's part of the mean. */
static void gather_run(struct gathering *job, enum side side, uint32_t run, uint32_t run_count)
{
	const struct profile *profile = job->profile;
	memset(job->selves, 0, profile->nodes.count * sizeof *job->selves);
	for (size_t i = 0; i < profile->buckets.cells.count; i++) {
		const struct cell *cell = &profile->buckets.cells.items[i];
		const struct labels *labels = &profile->labels.items[cell->labels];
		if (labels->run == run && labels->earlier == (side == SIDE_BEFORE))
			job->selves[cell->node] += weight_to_double(cell->weight) * run_count;
	}
	gather_items(job);
}

static void estimate_side(struct gathering *job, const struct comparison *comparison,
			  enum side side, struct estimate (*estimates)[2])
{
	const struct profile *profile = job->profile;
	for (node_id node = 0; node < profile->nodes.count; node++)
		job->selves[node] =
			weight_to_double(side == SIDE_BEFORE ? profile_before(profile, node)
							     : profile->nodes.items[node].self);
	gather_items(job);
	for (size_t i = 0; i < job->count; i++)
		estimates[i][side].mean = job->items[i];
	uint32_t run_count = comparison->sides[side].run_count;
	const double *paces = comparison->sides[side].paces;
	for (uint32_t run = 0; run_count > 1 && run < run_count; run++) {
		gather_run(job, side, run + 1, run_count);
		for (size_t i = 0; i < job->count; i++) {
			struct estimate *estimate = &estimates[i][side];
			double off = job->items[i] - estimate->mean * (paces ? paces[run] : 1);
			estimate->scatter += off * off;
		}
	}
}

struct change *changes_of_items(const struct profile *profile, const struct comparison *comparison,
				size_t count, changes_gather *gather, const void *context)
{
	struct gathering job = {profile, gather, context, count};
	job.selves = mem_alloc(profile->nodes.count, sizeof *job.selves);
	job.items = mem_alloc(count, sizeof *job.items);
	struct estimate(*estimates)[2] = mem_zalloc(count, sizeof *estimates);
	estimate_side(&job, comparison, SIDE_BEFORE, estimates);
	estimate_side(&job, comparison, SIDE_AFTER, estimates);

	const double wholes[] = {weight_to_double(profile->total_before),
				 weight_to_double(profile->total)};
	struct change *changes = mem_alloc(count, sizeof *changes);
	for (size_t i = 0; i < count; i++)
		changes[i] = noise_judge(comparison, estimates[i], wholes);
	free(estimates);
	free(job.items);
	free(job.selves);
	return changes;
}

static void gather_nodes(const void *context, const double *selves, double *totals)
{
	const struct profile *profile = context;
	for (size_t node = profile->nodes.count; node--;) {
		totals[node] += selves[node];
		if (node != PROFILE_ROOT)
			totals[profile->nodes.items[node].parent] += totals[node];
	}
}

struct change *changes_of_nodes(const struct profile *profile)
{
	struct change *changes = changes_of_items(profile, &profile->comparison,
						  profile->nodes.count, gather_nodes, profile);
	/* What a frame calls has come or gone with it. */
	for (node_id node = 1; node < profile->nodes.count; node++) {
		const struct change *caller = &changes[profile->nodes.items[node].parent];
		changes[node].stands_out |=
			caller->stands_out && (caller->before == 0 || caller->after == 0);
	}
	return changes;
}

static void gather_total(const void *context, const double *selves, double *total)
{
	const struct profile *profile = context;
	for (node_id node = 0; node < profile->nodes.count; node++)
		*total += selves[node];
}

struct change changes_of_total(const struct profile *profile)
{
	struct comparison measured = profile->comparison;
	measured.normalized = false;
	measured.drift = 1 / measured.scale;
	measured.sides[SIDE_BEFORE].paces = measured.sides[SIDE_AFTER].paces = NULL;
	struct change *changes = changes_of_items(profile, &measured, 1, gather_total, profile);
	struct change total = *changes;
	total.before /= measured.scale;
	free(changes);
	return total;
}

struct by_function {
	const struct profile *profile;
	struct ranking_map map;
	double *totals; /* by node */
};

/* Each function has two items: its self weight, and its total. */
static void gather_functions(const void *context, const double *selves, double *items)
{
	const struct by_function *job = context;
	size_t node_count = job->profile->nodes.count;
	memset(job->totals, 0, node_count * sizeof *job->totals);
	gather_nodes(job->profile, selves, job->totals);
	for (node_id node = 0; node < node_count; node++) {
		size_t function = job->map.owners[node];
		if (function == NAME_NONE)
			continue;
		items[2 * function] += selves[node];
		items[2 * function + 1] += job->map.outermost[node] ? job->totals[node] : 0;
	}
}

struct function_change *changes_of_functions(const struct profile *profile,
					     const struct ranking *ranking,
					     enum ranking_scope scope)
{
	const struct names *names = ranking->functions.names;
	struct by_function job = {profile, ranking_map(ranking, profile, scope),
				  mem_alloc(profile->nodes.count, sizeof *job.totals)};
	struct change *items = changes_of_items(profile, &profile->comparison,
						2 * names_count(names), gather_functions, &job);
	struct function_change *changes = mem_alloc(ranking->rows.count, sizeof *changes);
	for (size_t i = 0; i < ranking->rows.count; i++) {
		size_t function = names_find(names, ranking->rows.items[i].name);
		changes[i] = (struct function_change){items[2 * function], items[2 * function + 1]};
	}
	free(items);
	free(job.totals);
	ranking_map_release(&job.map);
	return changes;
}

double change_amount(const struct profile *profile, struct change change)
{
	return change.after - change.before * profile->comparison.drift;
}
