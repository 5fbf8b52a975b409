#include "collapse/analysis/reshape.h"

#include "collapse/analysis/walk.h"

struct copy {
	struct profile *from, *into;
	name_id *names; /* NAME_NONE until first used, so that no unused name is copied */
	node_id *nodes;
};

static struct copy copy_start(struct profile *from)
{
	struct copy copy = {
		.from = from,
		.into = profile_new_like(from),
		.names = mem_alloc(names_count(from->names), sizeof *copy.names),
		.nodes = mem_alloc(from->nodes.count, sizeof *copy.nodes),
	};
	copy.into->origins_inferred = from->origins_inferred;
	for (name_id name = 0; name < names_count(from->names); name++)
		copy.names[name] = NAME_NONE;
	copy.nodes[PROFILE_ROOT] = PROFILE_ROOT;
	return copy;
}

static node_id copy_below(struct copy *copy, node_id new_parent, node_id node)
{
	name_id name = copy->from->nodes.items[node].name;
	if (copy->names[name] == NAME_NONE)
		copy->names[name] = profile_import_name(copy->into, copy->from, name);
	return profile_child(copy->into, new_parent, copy->names[name]);
}

/* `ends` says where the stack that ends at each node goes. */
static struct profile *copy_finish(struct copy *copy, const node_id *ends)
{
	profile_add_reshaped(copy->into, copy->from, copy->nodes, ends);
	profile_free(copy->from);
	free(copy->names);
	free(copy->nodes);
	return copy->into;
}

/* Whether a stack that stays passes through each node. */
static bool *find_needed(const struct profile *profile, const uint8_t *fates)
{
	bool *needed = mem_zalloc(profile->nodes.count, sizeof *needed);
	for (node_id node = profile->nodes.count; --node > PROFILE_ROOT;) {
		needed[node] |= fates[node] <= FATE_HIDE && profile_has_stack(profile, node);
		needed[profile->nodes.items[node].parent] |= needed[node];
	}
	return needed;
}

struct profile *reshape_nodes(struct profile *profile, const uint8_t *fates)
{
	struct copy copy = copy_start(profile);
	bool *needed = find_needed(profile, fates);
	for (node_id node = 1; node < profile->nodes.count; node++) {
		node_id parent = profile->nodes.items[node].parent;
		bool hidden = fates[node] == FATE_HIDE || fates[node] == FATE_CUT;
		if (needed[node] && !hidden) {
			copy.nodes[node] = copy_below(&copy, copy.nodes[parent], node);
			continue;
		}
		copy.nodes[node] = copy.nodes[parent];
		if (needed[node] && parent == PROFILE_ROOT)
			copy.into->rooted_at_threads = false;
	}
	node_id *ends = mem_alloc(profile->nodes.count, sizeof *ends);
	for (node_id node = 0; node < profile->nodes.count; node++) {
		ends[node] = copy.nodes[node];
		if (fates[node] >= FATE_DROP_SELF || !profile_has_stack(profile, node))
			ends[node] = NODE_NONE;
		else if (ends[node] == PROFILE_ROOT)
			ends[node] = profile_child(copy.into, PROFILE_ROOT,
						   profile_name(copy.into, SPAN(FRAME_HIDDEN)));
	}
	profile = copy_finish(&copy, ends);
	free(ends);
	free(needed);
	return profile;
}

struct profile *reshape_names(struct profile *profile,
			      void (*rename)(struct buffer *out, struct span name))
{
	struct copy copy = copy_start(profile);
	struct buffer text = {0};
	for (name_id name = 0; name < names_count(profile->names); name++) {
		text.len = 0;
		rename(&text, names_text(profile->names, name));
		copy.names[name] = profile_name(copy.into, buffer_span(&text));
		profile_offer_frame(copy.into, copy.names[name], profile_frame(profile, name));
	}
	buffer_release(&text);
	for (node_id node = 1; node < profile->nodes.count; node++)
		copy.nodes[node] =
			copy_below(&copy, copy.nodes[profile->nodes.items[node].parent], node);
	return copy_finish(&copy, copy.nodes);
}

static void fold_direct(struct copy *copy)
{
	const struct profile *from = copy->from;
	const struct profile_node *nodes = from->nodes.items;
	for (node_id node = 1; node < from->nodes.count; node++) {
		node_id parent = nodes[node].parent;
		bool repeats = nodes[node].name == nodes[parent].name &&
			       !(from->rooted_at_threads && nodes[parent].parent == PROFILE_ROOT);
		copy->nodes[node] =
			repeats ? copy->nodes[parent] : copy_below(copy, copy->nodes[parent], node);
	}
}

/* The folded stack of the node that a walk stands on. Going back to an earlier frame only lowers
 * `depth`, so each step changes one entry of each array and is undone as quickly. */
struct folded_path {
	struct path_frame {
		name_id name;
		node_id node;
	} * frames;
	uint32_t depth;
	uint32_t *place; /* by name; it counts only if that frame is in the path and agrees */
};

struct path_undo {
	struct path_frame frame;
	uint32_t depth, place;
};

static void fold_indirect(struct copy *copy)
{
	const struct profile *from = copy->from;
	struct folded_path path = {
		.frames = mem_zalloc(from->nodes.count, sizeof *path.frames),
		.place = mem_zalloc(names_count(from->names), sizeof *path.place),
	};
	struct path_undo *undo = mem_alloc(from->nodes.count, sizeof *undo);
	size_t undo_count = 0;
	struct walk walk;
	for (walk_init(&walk, from); walk_next(&walk);) {
		const struct profile_node *entry = &from->nodes.items[walk.node];
		uint32_t *place = &path.place[entry->name];
		if (from->rooted_at_threads && entry->parent == PROFILE_ROOT) {
			copy->nodes[walk.node] = copy_below(copy, PROFILE_ROOT, walk.node);
			continue;
		}
		if (walk.leaving) {
			const struct path_undo *last = &undo[--undo_count];
			path.depth = last->depth;
			path.frames[path.depth] = last->frame;
			*place = last->place;
			continue;
		}
		undo[undo_count++] =
			(struct path_undo){path.frames[path.depth], path.depth, *place};
		if (*place >= path.depth || path.frames[*place].name != entry->name) {
			*place = path.depth;
			path.frames[*place] = (struct path_frame){
				entry->name,
				copy_below(copy, copy->nodes[entry->parent], walk.node)};
		}
		path.depth = *place + 1;
		copy->nodes[walk.node] = path.frames[*place].node;
	}
	walk_release(&walk);
	free(undo);
	free(path.frames);
	free(path.place);
}

struct profile *reshape_recursion(struct profile *profile, bool indirect)
{
	struct copy copy = copy_start(profile);
	if (indirect)
		fold_indirect(&copy);
	else
		fold_direct(&copy);
	return copy_finish(&copy, copy.nodes);
}
