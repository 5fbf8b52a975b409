/* The parts of core/profile/profile.h that break weight down by time, label and source line. */
#include "core/base/hash.h"
#include "core/profile/profile.h"

int labels_compare(const struct labels *a, const struct labels *b)
{
	const uint32_t left[] = {a->earlier, a->run, a->pid, a->tid, a->cpu};
	const uint32_t right[] = {b->earlier, b->run, b->pid, b->tid, b->cpu};
	for (size_t i = 0; i < COUNT_OF(left); i++)
		if (left[i] != right[i])
			return left[i] < right[i] ? -1 : 1;
	int order = string_compare(a->thread, b->thread);
	order = order ? order : string_compare(a->process, b->process);
	return order ? order : string_compare(a->cgroup, b->cgroup);
}

static const char *keep_unless_empty(struct profile *profile, const char *text)
{
	return text && *text ? profile_keep_string(profile, text) : NULL;
}

/* Both indexes are keyed by a hash, or by the next number that is free. */
label_id profile_labels(struct profile *profile, struct labels labels)
{
	if (!profile->keep_breakdown && !profile->keep_timeline)
		return LABELS_NONE;
	labels.thread = keep_unless_empty(profile, labels.thread);
	labels.process = keep_unless_empty(profile, labels.process);
	labels.cgroup = keep_unless_empty(profile, labels.cgroup);
	if (labels_compare(&labels, &profile->labels.items[LABELS_NONE]) == 0)
		return LABELS_NONE;
	uint64_t key = hash_u64((uint64_t)labels.pid << 32 | labels.tid);
	key = hash_u64(key ^ ((uint64_t)labels.cpu << 32 | labels.run));
	key = hash_u64(key ^ (uintptr_t)labels.thread) ^ hash_u64((uintptr_t)labels.process);
	key += (uintptr_t)labels.cgroup;
	for (label_id id; (id = intmap_get(&profile->label_index, key)) != INTMAP_NONE; key++)
		if (labels_compare(&labels, &profile->labels.items[id]) == 0)
			return id;
	intmap_put(&profile->label_index, key, (label_id)profile->labels.count);
	ARRAY_PUSH(&profile->labels, labels);
	return (label_id)profile->labels.count - 1;
}

site_id profile_site(struct profile *profile, site_id caller, node_id node, const char *file,
		     uint32_t line)
{
	if (!line || !profile->keep_breakdown)
		return caller;
	file = keep_unless_empty(profile, file);
	uint64_t key = hash_u64(hash_u64((uint64_t)caller << 32 | node) ^ line) + (uintptr_t)file;
	for (site_id id; (id = intmap_get(&profile->site_index, key)) != INTMAP_NONE; key++) {
		const struct profile_site *site = &profile->sites.items[id];
		if (site->caller == caller && site->node == node && site->file == file &&
		    site->line == line)
			return id;
	}
	if (profile->sites.count >= INTMAP_NONE)
		mem_exhausted();
	intmap_put(&profile->site_index, key, (site_id)profile->sites.count);
	ARRAY_PUSH(&profile->sites, (struct profile_site){file, line, caller, node});
	return (site_id)profile->sites.count - 1;
}

site_id profile_site_on_stack(const struct profile *profile, site_id site, node_id node)
{
	for (; site != SITE_NONE; site = profile->sites.items[site].caller) {
		node_id wanted = profile->sites.items[site].node;
		while (node > wanted)
			node = profile->nodes.items[node].parent;
		if (node == wanted)
			break;
	}
	return site;
}

/* Time without a stack is a sum of many waits, and has no one place. */
static bool is_wait(const struct profile *profile, node_id node)
{
	struct span name = profile_node_name(profile, node);
	return (span_is(name, FRAME_BLOCKED) || span_is(name, FRAME_READY)) &&
	       !span_is(profile_node_name(profile, profile->nodes.items[node].parent),
			FRAME_UNSEEN);
}

void profile_add_sample(struct profile *profile, struct profile_sample sample)
{
	profile_add_untimed(profile, sample.node, sample.weight);
	if (weight_is_zero(sample.weight) || profile->overflowed)
		return;
	if (profile->keep_timeline)
		ARRAY_PUSH(&profile->timeline,
			   (struct profile_moment){sample.time_ns, sample.weight, sample.node,
						   profile->labels.items[sample.labels].tid});
	if (!profile->keep_breakdown)
		return;
	struct cell cell = {.weight = sample.weight,
			    .count = sample.count,
			    .node = sample.node,
			    .site = sample.site,
			    .labels = sample.labels};
	if (is_wait(profile, sample.node))
		buckets_add_wait(&profile->buckets, sample.time_ns, cell);
	else
		buckets_add(&profile->buckets, sample.time_ns, cell);
}

void profile_set_time_of_day(struct profile *profile, uint64_t clock_ns, uint64_t unix_ns)
{
	profile->has_time_of_day = true;
	profile->clock_to_unix_ns = unix_ns - clock_ns;
}

uint64_t profile_start_unix_ns(const struct profile *profile)
{
	if (!profile->has_time_of_day)
		return 0;
	return profile->buckets.origin_ns + (uint64_t)buckets_start(&profile->buckets) +
	       profile->clock_to_unix_ns;
}

static struct build_id_entry *find_build_id(const struct profile *profile, const char *module)
{
	name_id path = names_find(profile->strings, span_of(module));
	uint32_t index = intmap_get(&profile->build_id_index, path);
	return index == INTMAP_NONE ? NULL : &profile->build_ids.items[index];
}

void profile_set_build_id(struct profile *profile, const char *module, const char *hex)
{
	if (!module || !hex)
		return;
	struct build_id_entry *known = find_build_id(profile, module);
	if (known) {
		if (string_compare(known->hex, hex) != 0)
			known->hex = NULL;
		return;
	}
	struct build_id_entry entry = {profile_keep_string(profile, module),
				       keep_unless_empty(profile, hex)};
	intmap_put(&profile->build_id_index, names_find(profile->strings, span_of(module)),
		   (uint32_t)profile->build_ids.count);
	ARRAY_PUSH(&profile->build_ids, entry);
}

const char *profile_build_id(const struct profile *profile, const char *module)
{
	const struct build_id_entry *entry = module ? find_build_id(profile, module) : NULL;
	return entry ? entry->hex : NULL;
}

void profile_complete_cells(struct profile *profile)
{
	struct weight *in_cells = mem_zalloc(profile->nodes.count, sizeof *in_cells);
	for (size_t i = 0; i < profile->buckets.cells.count; i++) {
		const struct cell *cell = &profile->buckets.cells.items[i];
		weight_add(&in_cells[cell->node], cell->weight);
	}
	for (node_id node = 0; node < profile->nodes.count; node++) {
		struct weight rest =
			weight_subtract(profile->nodes.items[node].self, in_cells[node]);
		if (!weight_is_zero(rest))
			buckets_add(&profile->buckets, 0,
				    (struct cell){.weight = rest, .node = node});
	}
	free(in_cells);
}

void profile_settle(struct profile *profile)
{
	struct weight in_cells = {0};
	for (size_t i = 0; i < profile->buckets.cells.count; i++)
		weight_add(&in_cells, profile->buckets.cells.items[i].weight);
	if (profile->buckets.cells.count && !profile->differential &&
	    weight_compare(in_cells, profile->total) < 0)
		profile_complete_cells(profile);
	/* Without a clock, the time of day is that of the start. */
	uint64_t start_unix_ns = profile_start_unix_ns(profile);
	buckets_settle(&profile->buckets);
	if (!profile->buckets.cells.count)
		buckets_drop_clock(&profile->buckets);
	if (!profile->buckets.has_clock)
		profile->clock_to_unix_ns = start_unix_ns;
}
