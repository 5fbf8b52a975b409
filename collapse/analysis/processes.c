#include "collapse/analysis/processes.h"

static bool is_of_machine(const struct profile *profile)
{
	for (size_t i = 0; i < profile->labels.count; i++)
		if (profile->labels.items[i].cpu)
			return profile->rooted_at_threads && !profile->differential;
	return false;
}

static int heaviest_first(const void *left, const void *right)
{
	const struct process_share *a = left, *b = right;
	if (a->percent != b->percent)
		return a->percent > b->percent ? -1 : 1;
	return span_compare(a->name, b->name);
}

size_t processes_heaviest(const struct profile *profile, struct process_share *shares, size_t most)
{
	double whole = weight_to_double(profile->total);
	if (!is_of_machine(profile) || whole <= 0)
		return 0;
	/* A node's parent comes before it. */
	double *totals = mem_zalloc(profile->nodes.count, sizeof *totals);
	ARRAY(struct process_share) roots = {0};
	for (size_t i = profile->nodes.count; i-- > PROFILE_ROOT + 1;) {
		const struct profile_node *node = &profile->nodes.items[i];
		totals[i] += weight_to_double(node->self);
		totals[node->parent] += totals[i];
		if (node->parent == PROFILE_ROOT && totals[i] > 0)
			ARRAY_PUSH(&roots,
				   (struct process_share){names_text(profile->names, node->name),
							  100 * totals[i] / whole});
	}
	mem_sort(roots.items, roots.count, sizeof *roots.items, heaviest_first);
	size_t count = roots.count < 2 ? 0 : roots.count < most ? roots.count : most;
	for (size_t i = 0; i < count; i++)
		shares[i] = roots.items[i];
	free(roots.items);
	free(totals);
	return count;
}
