#include "collapse/analysis/hot_lines.h"

struct site_sum {
	struct weight self;  /* of the stacks that end in the site's own frame */
	struct weight total; /* of all that pass through it */
	struct weight again; /* of those that go on to another site of the same owner */
	site_id first_child, next_sibling;
	site_id outer; /* the nearest caller of the same owner */
};

static name_id owner_of(const struct profile *profile, const name_id *owners, site_id site)
{
	name_id name = profile->nodes.items[profile->sites.items[site].node].name;
	return owners ? owners[name] : name;
}

static struct site_sum *sum_sites(const struct profile *profile)
{
	const struct profile_site *sites = profile->sites.items;
	struct site_sum *sums = mem_zalloc(profile->sites.count, sizeof *sums);
	for (size_t i = 0; i < profile->buckets.cells.count; i++) {
		const struct cell *cell = &profile->buckets.cells.items[i];
		if (profile->labels.items[cell->labels].earlier)
			continue;
		weight_add(&sums[cell->site].total, cell->weight);
		if (sites[cell->site].node == cell->node)
			weight_add(&sums[cell->site].self, cell->weight);
	}
	for (site_id id = (site_id)profile->sites.count - 1; id > SITE_NONE; id--) {
		struct site_sum *caller = &sums[sites[id].caller];
		weight_add(&caller->total, sums[id].total);
		sums[id].next_sibling = caller->first_child;
		caller->first_child = id;
	}
	return sums;
}

static void find_recursion(const struct profile *profile, const name_id *owners,
			   struct site_sum *sums)
{
	site_id *innermost = mem_zalloc(names_count(profile->names), sizeof *innermost);
	for (site_id id = sums[SITE_NONE].first_child; id != SITE_NONE;) {
		site_id *open = &innermost[owner_of(profile, owners, id)];
		sums[id].outer = *open;
		weight_add(&sums[*open].again, sums[id].total);
		*open = id;
		site_id next = sums[id].first_child;
		for (; next == SITE_NONE && id != SITE_NONE; id = profile->sites.items[id].caller) {
			innermost[owner_of(profile, owners, id)] = sums[id].outer;
			next = sums[id].next_sibling;
		}
		id = next;
	}
	free(innermost);
}

static int compare_lines(const void *left, const void *right)
{
	const struct hot_line *a = left, *b = right;
	if (a->owner != b->owner)
		return a->owner < b->owner ? -1 : 1;
	int order = a->file == b->file ? 0 : string_compare(a->file, b->file);
	return order ? order : (a->line > b->line) - (a->line < b->line);
}

/* The index is keyed by a hash, or by the next number that is free. */
static struct hot_line *find_line(struct hot_lines *lines, struct intmap *index,
				  struct hot_line wanted)
{
	uint64_t key =
		hash_u64((uint64_t)wanted.owner << 32 | wanted.line) + (uintptr_t)wanted.file;
	for (uint32_t at; (at = intmap_get(index, key)) < lines->count; key++)
		if (compare_lines(&lines->items[at], &wanted) == 0)
			return &lines->items[at];
	intmap_put(index, key, (uint32_t)lines->count);
	ARRAY_PUSH(lines, wanted);
	return &lines->items[lines->count - 1];
}

struct hot_lines hot_lines_of(const struct profile *profile, const name_id *owners)
{
	struct hot_lines lines = {0};
	if (profile->sites.count == 1)
		return lines;
	struct site_sum *sums = sum_sites(profile);
	find_recursion(profile, owners, sums);
	struct intmap index = {0};
	for (site_id id = 1; id < profile->sites.count; id++) {
		const struct profile_site *site = &profile->sites.items[id];
		struct weight total = weight_subtract(sums[id].total, sums[id].again);
		if (weight_is_zero(total))
			continue;
		struct hot_line *line = find_line(
			&lines, &index,
			(struct hot_line){owner_of(profile, owners, id), site->line, site->file});
		weight_add(&line->total, total);
		weight_add(&line->self, sums[id].self);
	}
	mem_sort(lines.items, lines.count, sizeof *lines.items, compare_lines);
	intmap_release(&index);
	free(sums);
	return lines;
}

const struct hot_line *hot_lines_hottest(const struct hot_lines *lines, name_id owner)
{
	size_t at = SORTED_COUNT(i, lines->count, lines->items[i].owner < owner);
	const struct hot_line *hottest = NULL;
	for (; at < lines->count && lines->items[at].owner == owner; at++)
		if (!hottest || weight_compare(lines->items[at].total, hottest->total) > 0)
			hottest = &lines->items[at];
	return hottest;
}

void hot_lines_mark(struct profile *profile)
{
	struct hot_lines lines = hot_lines_of(profile, NULL);
	for (name_id name = 0; lines.count && name < names_count(profile->names); name++) {
		const struct hot_line *hottest = hot_lines_hottest(&lines, name);
		if (!hottest)
			continue;
		struct frame_info info = profile_frame(profile, name);
		info.file = hottest->file;
		info.line = hottest->line;
		profile_set_frame(profile, name, info);
	}
	free(lines.items);
}
