/* The parts of core/profile/profile.h that copy from one profile to another. */
#include "core/profile/profile.h"

static void copy_notes(struct profile *into, const struct profile *from)
{
	for (size_t i = 0; i < from->notes.count; i++)
		profile_note(into, "%s", from->notes.items[i]);
}

static void copy_build_ids(struct profile *into, const struct profile *from)
{
	for (size_t i = 0; i < from->build_ids.count; i++) {
		struct build_id_entry entry = from->build_ids.items[i];
		profile_set_build_id(into, entry.module, entry.hex ? entry.hex : "");
	}
}

static void copy_comparison(struct profile *into, const struct profile *from)
{
	into->comparison = from->comparison;
	for (enum side side = SIDE_BEFORE; side <= SIDE_AFTER; side++) {
		const struct comparison_side *facts = &from->comparison.sides[side];
		into->comparison.sides[side].event = profile_keep_string(into, facts->event);
		if (facts->paces)
			profile_set_paces(into, side, facts->paces);
	}
}

static void copy_description(struct profile *into, const struct profile *from)
{
	copy_comparison(into, from);
	into->unit = from->unit;
	into->event = profile_keep_string(into, from->event);
	into->command = profile_keep_string(into, from->command);
	into->duration_ns = from->duration_ns;
	into->sample_count = from->sample_count;
	into->run_count = from->run_count;
	into->has_time_of_day = from->has_time_of_day;
	into->clock_to_unix_ns = from->clock_to_unix_ns;
	into->rooted_at_threads = from->rooted_at_threads;
}

struct profile *profile_new_like(const struct profile *model)
{
	struct profile *profile = profile_new();
	copy_description(profile, model);
	copy_notes(profile, model);
	copy_build_ids(profile, model);
	profile->keep_timeline = model->keep_timeline;
	profile->keep_breakdown = model->keep_breakdown;
	profile->buckets.exact = model->buckets.exact;
	profile->differential = model->differential;
	return profile;
}

bool profile_states_unit(const struct profile *profile)
{
	return profile->unit != UNIT_SAMPLES || profile->event || profile->sample_count;
}

static const char *unit_name(const struct profile *profile)
{
	static const char *const names[] = {[UNIT_SAMPLES] = "samples",
					    [UNIT_NANOSECONDS] = "nanoseconds",
					    [UNIT_BYTES] = "bytes",
					    [UNIT_EVENTS] = "events"};
	if (profile->unit == UNIT_EVENTS && profile->event)
		return profile->event;
	return profile_states_unit(profile) ? names[profile->unit] : "counts of no stated unit";
}

static void merge_description(struct profile *into, const struct profile *from)
{
	bool same_event = string_compare(into->event, from->event) == 0;
	bool both_stated = profile_states_unit(into) && profile_states_unit(from);
	if (into->unit != from->unit)
		profile_note(into, "Profiles in %s were added up: %s and %s.",
			     both_stated ? "different units" : "units that may differ",
			     unit_name(into), unit_name(from));
	else if (!same_event && into->event && from->event)
		profile_note(into, "Profiles of different events were added up: %s and %s.",
			     into->event, from->event);
	if (into->unit != from->unit)
		into->unit = UNIT_SAMPLES;
	if (!same_event)
		into->event = NULL;
	if (string_compare(into->command, from->command) != 0)
		into->command = NULL;
	/* A sum is known only if both parts are. */
	into->duration_ns =
		into->duration_ns && from->duration_ns ? into->duration_ns + from->duration_ns : 0;
	into->sample_count = into->sample_count && from->sample_count
				     ? into->sample_count + from->sample_count
				     : 0;
	/* Runs with the same number are pooled. */
	if (!into->run_count || !from->run_count)
		into->run_count = 0;
	else if (from->run_count > into->run_count)
		into->run_count = from->run_count;
	into->rooted_at_threads &= from->rooted_at_threads;
}

/* A frame that passes its weight to its caller takes its line with it. One that is folded into a
 * caller of the same name replaces that caller's line. */
static site_id *map_sites(struct profile *into, const struct profile *from, const node_id *frames)
{
	site_id *sites = mem_zalloc(from->sites.count, sizeof *sites);
	for (site_id id = 1; id < from->sites.count; id++) {
		const struct profile_site *site = &from->sites.items[id];
		node_id node = frames[site->node];
		sites[id] = sites[site->caller];
		if (node == NODE_NONE || node == PROFILE_ROOT ||
		    (node == frames[from->nodes.items[site->node].parent] &&
		     !span_equal(profile_node_name(into, node),
				 profile_node_name(from, site->node))))
			continue;
		site_id caller =
			profile_site_on_stack(into, sites[id], into->nodes.items[node].parent);
		sites[id] = profile_site(into, caller, node, site->file, site->line);
	}
	return sites;
}

static void add_cells(struct profile *into, const struct profile *from, const node_id *frames,
		      const node_id *ends, uint64_t shift_ns)
{
	site_id *sites = map_sites(into, from, frames);
	label_id *labels = mem_alloc(from->labels.count, sizeof *labels);
	for (label_id id = 0; id < from->labels.count; id++)
		labels[id] = profile_labels(into, from->labels.items[id]);
	int64_t offset_ns = buckets_join(&into->buckets, &from->buckets, shift_ns);
	for (size_t i = 0; i < from->buckets.cells.count; i++) {
		struct cell cell = from->buckets.cells.items[i];
		cell.node = ends[cell.node];
		if (cell.node == NODE_NONE)
			continue;
		cell.site = profile_site_on_stack(into, sites[cell.site], cell.node);
		cell.labels = labels[cell.labels];
		buckets_add_from(&into->buckets, &from->buckets, offset_ns, cell);
	}
	free(labels);
	free(sites);
}

static void add_weights(struct profile *into, const struct profile *from, const node_id *frames,
			const node_id *ends, uint64_t shift_ns)
{
	into->overflowed |= from->overflowed;
	for (node_id id = 0; id < from->nodes.count; id++) {
		if (ends[id] == NODE_NONE)
			continue;
		if (!weight_is_zero(from->nodes.items[id].self))
			profile_add_untimed(into, ends[id], from->nodes.items[id].self);
		if (from->differential)
			profile_add_before(into, ends[id], profile_before(from, id));
	}
	for (size_t i = 0; into->keep_timeline && i < from->timeline.count; i++) {
		struct profile_moment moment = from->timeline.items[i];
		moment.node = ends[moment.node];
		if (moment.time_ns && into->buckets.has_clock)
			moment.time_ns += shift_ns;
		if (moment.node != NODE_NONE)
			ARRAY_PUSH(&into->timeline, moment);
	}
	if (into->keep_breakdown)
		add_cells(into, from, frames, ends, shift_ns);
}

void profile_add_reshaped(struct profile *into, const struct profile *from, const node_id *frames,
			  const node_id *ends)
{
	add_weights(into, from, frames, ends, 0);
}

void profile_add_mapped(struct profile *into, const struct profile *from, const node_id *nodes)
{
	add_weights(into, from, nodes, nodes, 0);
}

static void merge_shifted(struct profile *into, const struct profile *from, uint64_t shift_ns)
{
	node_id *nodes = profile_import_nodes(into, from);
	add_weights(into, from, nodes, nodes, shift_ns);
	free(nodes);
}

void profile_merge_stacks(struct profile *into, const struct profile *from)
{
	merge_shifted(into, from, 0);
}

/* Gives what moves an instant on the clock of `from` to its place on that of `into`. */
static uint64_t line_up(struct profile *into, const struct profile *from)
{
	const struct buckets *earlier = &into->buckets, *later = &from->buckets;
	into->has_time_of_day &= from->has_time_of_day;
	if (into->has_time_of_day) {
		uint64_t start_unix_ns = profile_start_unix_ns(from);
		if (!earlier->has_clock && start_unix_ns < into->clock_to_unix_ns)
			into->clock_to_unix_ns = start_unix_ns;
		return from->clock_to_unix_ns - into->clock_to_unix_ns;
	}
	int64_t end_ns = buckets_floor(earlier, earlier->last_ns) + (int64_t)earlier->width_ns;
	return earlier->origin_ns + (uint64_t)end_ns - later->origin_ns -
	       (uint64_t)buckets_start(later);
}

void profile_merge(struct profile *into, const struct profile *from)
{
	bool first = weight_is_zero(into->total) && weight_is_zero(into->total_before);
	if (first)
		copy_description(into, from);
	else
		merge_description(into, from);
	copy_notes(into, from);
	copy_build_ids(into, from);
	merge_shifted(into, from, first ? 0 : line_up(into, from));
	/* The runs of two comparisons do not make one. */
	if (!first && into->differential) {
		into->buckets.cells.count = 0;
		into->comparison = (struct comparison){0};
	}
}
