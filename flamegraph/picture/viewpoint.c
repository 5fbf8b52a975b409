#include "flamegraph/picture/viewpoint.h"

#include "collapse/analysis/frame_parts.h"

/* One profile on its way into another. */
struct copy {
	const struct profile *from;
	struct profile *into;
	name_id *names;
	node_id *nodes;
};

static struct copy copy_start(const struct profile *from)
{
	struct copy copy = {
		.from = from,
		.into = profile_new_like(from),
		.nodes = mem_alloc(from->nodes.count, sizeof *copy.nodes),
	};
	copy.into->rooted_at_threads = false;
	copy.names = profile_import_names(copy.into, from);
	return copy;
}

static struct profile *copy_finish(struct copy *copy)
{
	profile_add_mapped(copy->into, copy->from, copy->nodes);
	free(copy->names);
	free(copy->nodes);
	return copy->into;
}

static bool is_listed(const struct string_list *list, struct span name)
{
	return string_list_has(list, name) || string_list_has(list, frame_without_annotation(name));
}

struct profile *viewpoint_from_base(const struct profile *profile, const struct string_list *base)
{
	struct copy copy = copy_start(profile);
	copy.nodes[PROFILE_ROOT] = NODE_NONE;
	for (node_id id = 1; id < profile->nodes.count; id++) {
		const struct profile_node *node = &profile->nodes.items[id];
		node_id parent = is_listed(base, profile_node_name(profile, id))
					 ? PROFILE_ROOT
					 : copy.nodes[node->parent];
		copy.nodes[id] = parent == NODE_NONE
					 ? NODE_NONE
					 : profile_child(copy.into, parent, copy.names[node->name]);
	}
	return copy_finish(&copy);
}

struct profile *viewpoint_from_leaves(const struct profile *profile)
{
	struct copy copy = copy_start(profile);
	copy.into->keep_breakdown = profile->differential;
	const struct profile_node *nodes = profile->nodes.items;
	for (node_id leaf = 0; leaf < profile->nodes.count; leaf++) {
		copy.nodes[leaf] = NODE_NONE;
		if (!profile_has_stack(profile, leaf))
			continue;
		node_id end = PROFILE_ROOT;
		for (node_id id = leaf; id != PROFILE_ROOT; id = nodes[id].parent)
			end = profile_child(copy.into, end, copy.names[nodes[id].name]);
		copy.nodes[leaf] = end;
	}
	return copy_finish(&copy);
}
