#include "core/profile/breakdown.h"

#define MOST_BUCKETS 10000
#define MOST_CELLS 300000
/* Beyond these, the lightest lose their ids: a churn of processes has no end of them. */
#define MOST_LABEL_SETS 2000
#define FEW_CELLS 12

struct label_use {
	struct labels labels;
	struct weight weight;
	label_id id;
};

static int compare_by_labels(const void *left, const void *right)
{
	const struct label_use *a = left, *b = right;
	return labels_compare(&a->labels, &b->labels);
}

static int compare_by_weight(const void *left, const void *right)
{
	const struct label_use *a = left, *b = right;
	int order = weight_compare(b->weight, a->weight);
	return order ? order : compare_by_labels(left, right);
}

/* Gives the new number of each. */
static uint32_t *order_labels(struct breakdown *breakdown, const struct profile *profile,
			      size_t most)
{
	struct label_use *uses = mem_alloc(profile->labels.count, sizeof *uses);
	for (label_id id = 0; id < profile->labels.count; id++)
		uses[id] = (struct label_use){profile->labels.items[id], .id = id};
	for (size_t i = 0; i < profile->buckets.cells.count; i++) {
		const struct cell *cell = &profile->buckets.cells.items[i];
		weight_add(&uses[cell->labels].weight, cell->weight);
	}
	size_t count = profile->labels.count;
	mem_sort(uses, count, sizeof *uses, compare_by_weight);
	while (count && weight_is_zero(uses[count - 1].weight))
		count--;
	for (size_t i = most; i < count; i++)
		uses[i].labels.pid = uses[i].labels.tid = uses[i].labels.cpu = 0;
	mem_sort(uses, count, sizeof *uses, compare_by_labels);

	uint32_t *numbers = mem_zalloc(profile->labels.count, sizeof *numbers);
	for (size_t i = 0; i < count; i++) {
		if (!i || compare_by_labels(&uses[i - 1], &uses[i]) != 0)
			ARRAY_PUSH(&breakdown->labels, uses[i].labels);
		numbers[uses[i].id] = (uint32_t)breakdown->labels.count - 1;
	}
	free(uses);
	return numbers;
}

struct site_use {
	struct profile_site site;
	site_id id;
};

static int compare_sites(const void *left, const void *right)
{
	const struct profile_site *a = left, *b = right;
	if (a->caller != b->caller)
		return a->caller < b->caller ? -1 : 1;
	if (a->line != b->line)
		return a->line < b->line ? -1 : 1;
	return string_compare(a->file, b->file);
}

static bool *find_used_sites(const struct profile *profile)
{
	bool *used = mem_zalloc(profile->sites.count, sizeof *used);
	for (size_t i = 0; i < profile->buckets.cells.count; i++)
		used[profile->buckets.cells.items[i].site] = true;
	for (size_t id = profile->sites.count - 1; id > SITE_NONE; id--)
		used[profile->sites.items[id].caller] |= used[id];
	return used;
}

/* Gives the new number of each. A site's caller has an earlier node, so it is numbered first. */
static uint32_t *order_sites(struct breakdown *breakdown, const struct tree *tree,
			     const uint32_t *places)
{
	const struct profile *profile = tree->profile;
	const struct profile_site *sites = profile->sites.items;
	uint32_t *numbers = mem_zalloc(profile->sites.count, sizeof *numbers);
	ARRAY_PUSH(&breakdown->sites, (struct profile_site){0});
	if (profile->sites.count == 1)
		return numbers;

	bool *used = find_used_sites(profile);
	site_id *first = mem_zalloc(tree->count, sizeof *first);
	site_id *next = mem_alloc(profile->sites.count, sizeof *next);
	for (site_id id = 1; id < profile->sites.count; id++) {
		if (used[id]) {
			next[id] = first[places[sites[id].node]];
			first[places[sites[id].node]] = id;
		}
	}
	ARRAY(struct site_use) group = {0};
	for (uint32_t place = 0; place < tree->count; place++) {
		group.count = 0;
		for (site_id id = first[place]; id != SITE_NONE; id = next[id]) {
			struct profile_site site = {sites[id].file, sites[id].line,
						    numbers[sites[id].caller], place};
			ARRAY_PUSH(&group, (struct site_use){site, id});
		}
		mem_sort(group.items, group.count, sizeof *group.items, compare_sites);
		for (size_t i = 0; i < group.count; i++) {
			numbers[group.items[i].id] = (uint32_t)breakdown->sites.count;
			ARRAY_PUSH(&breakdown->sites, group.items[i].site);
		}
	}
	free(group.items);
	free(next);
	free(first);
	free(used);
	return numbers;
}

/* For cells of one node. */
static inline int compare_cells(const void *left, const void *right)
{
	const struct cell *a = left, *b = right;
	if (a->site != b->site)
		return a->site < b->site ? -1 : 1;
	if (a->labels != b->labels)
		return a->labels < b->labels ? -1 : 1;
	return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

static void sort_cells_of_node(struct cell *cells, size_t count)
{
	if (count > FEW_CELLS) {
		mem_sort(cells, count, sizeof *cells, compare_cells);
		return;
	}
	for (size_t next = 1; next < count; next++) {
		struct cell cell = cells[next];
		size_t at = next;
		for (; at && compare_cells(&cells[at - 1], &cell) > 0; at--)
			cells[at] = cells[at - 1];
		cells[at] = cell;
	}
}

/* For each place in the preorder, where its cells start once they are grouped by node. */
static uint32_t *starts_of_nodes(const struct tree *tree, const uint32_t *places)
{
	const struct buckets *buckets = &tree->profile->buckets;
	uint32_t *starts = mem_zalloc(tree->count + 1, sizeof *starts);
	for (size_t i = 0; i < buckets->cells.count; i++)
		starts[places[buckets->cells.items[i].node] + 1]++;
	for (size_t place = 1; place < tree->count; place++)
		starts[place] += starts[place - 1];
	return starts;
}

/* They are grouped by node already. */
static void order_cells(struct buckets *buckets)
{
	int64_t start = buckets_start(buckets);
	for (size_t i = 0; i < buckets->cells.count; i++) {
		int64_t *time = &buckets->cells.items[i].time_ns;
		*time = buckets->has_clock ? (*time - start) / (int64_t)buckets->width_ns : 0;
	}
	struct cell *cells = buckets->cells.items;
	size_t kept = 0;
	for (size_t first = 0, end = 0; first < buckets->cells.count; first = end) {
		while (end < buckets->cells.count && cells[end].node == cells[first].node)
			end++;
		sort_cells_of_node(cells + first, end - first);
		for (size_t i = first; i < end; i++) {
			if (i > first && compare_cells(&cells[kept - 1], &cells[i]) == 0)
				cell_add(&cells[kept - 1], &cells[i]);
			else
				cells[kept++] = cells[i];
		}
	}
	buckets->cells.count = kept;
}

void breakdown_init(struct breakdown *breakdown, const struct tree *tree, bool timed)
{
	const struct profile *profile = tree->profile;
	*breakdown = (struct breakdown){.buckets = profile->buckets};
	struct buckets *buckets = &breakdown->buckets;
	buckets->cells.items = mem_alloc(buckets->cells.count, sizeof *buckets->cells.items);
	buckets->cells.capacity = buckets->cells.count;
	if (!buckets->cells.count) {
		ARRAY_PUSH(&breakdown->sites, (struct profile_site){0});
		return;
	}
	uint32_t *places = mem_zalloc(profile->nodes.count, sizeof *places);
	for (uint32_t place = 0; place < tree->count; place++)
		places[tree->preorder[place]] = place;
	uint32_t *labels = order_labels(breakdown, profile, timed ? MOST_LABEL_SETS : SIZE_MAX);
	uint32_t *sites = order_sites(breakdown, tree, places);
	uint32_t *next = starts_of_nodes(tree, places);
	for (size_t i = 0; i < buckets->cells.count; i++) {
		struct cell cell = profile->buckets.cells.items[i];
		cell.node = places[cell.node];
		cell.site = sites[cell.site];
		cell.labels = labels[cell.labels];
		buckets->cells.items[next[cell.node]++] = cell;
	}
	free(next);
	free(sites);
	free(labels);
	free(places);
	if (timed)
		buckets_fit(buckets, MOST_BUCKETS, MOST_CELLS);
	else
		buckets_drop_clock(buckets);
	order_cells(buckets);
}

void breakdown_release(struct breakdown *breakdown)
{
	free(breakdown->labels.items);
	free(breakdown->sites.items);
	buckets_release(&breakdown->buckets);
}
