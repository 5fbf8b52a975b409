/* The parts of core/profile/profile.h that copy from one profile to another. */
#include "core/profile/profile.h"

/* A total order, in which knowing more comes first. */
static void copy_notes(struct profile *into, const struct profile *from)
{
	for (size_t i = 0; i < from->notes.count; i++)
		profile_note(into, "%s", from->notes.items[i]);
}

static void copy_description(struct profile *into, const struct profile *from)
{
	into->unit = from->unit;
	into->event = profile_keep_string(into, from->event);
	into->command = profile_keep_string(into, from->command);
	into->duration_ns = from->duration_ns;
	into->sample_count = from->sample_count;
	into->rooted_at_threads = from->rooted_at_threads;
}

struct profile *profile_new_like(const struct profile *model)
{
	struct profile *profile = profile_new();
	copy_description(profile, model);
	copy_notes(profile, model);
	profile->keep_timeline = model->keep_timeline;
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
	into->rooted_at_threads &= from->rooted_at_threads;
}

void profile_add_mapped(struct profile *into, const struct profile *from, const node_id *nodes)
{
	into->overflowed |= from->overflowed;
	for (node_id id = 0; id < from->nodes.count; id++) {
		if (nodes[id] == NODE_NONE)
			continue;
		if (!weight_is_zero(from->nodes.items[id].self))
			profile_add_untimed(into, nodes[id], from->nodes.items[id].self);
		if (from->differential)
			profile_add_before(into, nodes[id], profile_before(from, id));
	}
	for (size_t i = 0; into->keep_timeline && i < from->timeline.count; i++) {
		struct profile_moment moment = from->timeline.items[i];
		moment.node = nodes[moment.node];
		if (moment.node != NODE_NONE)
			ARRAY_PUSH(&into->timeline, moment);
	}
}

void profile_merge_stacks(struct profile *into, const struct profile *from)
{
	node_id *nodes = profile_import_nodes(into, from);
	profile_add_mapped(into, from, nodes);
	free(nodes);
}

void profile_merge(struct profile *into, const struct profile *from)
{
	if (weight_is_zero(into->total) && weight_is_zero(into->total_before))
		copy_description(into, from);
	else
		merge_description(into, from);
	copy_notes(into, from);
	profile_merge_stacks(into, from);
}
