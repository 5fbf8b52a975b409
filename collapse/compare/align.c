#include "collapse/compare/align.h"

#include "collapse/analysis/functions.h"
#include "core/profile/tree.h"

#include <math.h>

/* Smaller frames come and go by chance. */
#define LEAST_FOLLOWED_SHARE 0.005
#define LEAST_NOTED_SHARE 0.02
/* Weights that differ by more are taken for different uses of a function. */
#define MOST_RATIO 3
#define MOST_LOST_CALLERS 2
/* Where roots are not known to be threads, one that holds this much is the program. */
#define PROGRAM_SHARE 0.5

struct aligner {
	struct profile *after;
	const struct profile *before;
	/* The later tree holds only the nodes that were there at first. */
	struct tree earlier, later;
	size_t later_count;
	name_id *names; /* in `after`, by the name in `before` */
	node_id *nodes;
	bool *claimed;		 /* by later node: an earlier one has gone there */
	ARRAY(node_id) arrivals; /* later nodes that may have come from elsewhere */
	struct functions functions;
	double scale;
	/* By function: its weight in the frames that only one side has. */
	double *departed, *arrived;
};

static double share_of(const struct tree *tree, node_id node)
{
	return weight_to_double(tree->total[node]) / weight_to_double(tree->total[PROFILE_ROOT]);
}

static double earlier_weight(const struct aligner *aligner, node_id old)
{
	return weight_to_double(aligner->earlier.total[old]) * aligner->scale;
}

/* NODE_NONE if it had no such child. */
static node_id child_named(const struct tree *tree, node_id parent, struct span name)
{
	const node_id *children = tree->children + tree->first_child[parent];
	size_t count = tree->first_child[parent + 1] - tree->first_child[parent];
	size_t at = SORTED_COUNT(
		i, count, span_compare(profile_node_name(tree->profile, children[i]), name) < 0);
	return at < count && span_equal(profile_node_name(tree->profile, children[at]), name)
		       ? children[at]
		       : NODE_NONE;
}

/* The heaviest root that the other tree lacks, and that has no partner yet. */
static node_id lone_root(const struct tree *tree, const struct tree *other, const bool *paired)
{
	node_id found = NODE_NONE;
	for (uint32_t i = tree->first_child[PROFILE_ROOT]; i < tree->first_child[1]; i++) {
		node_id root = tree->children[i];
		if (!paired[root] &&
		    (found == NODE_NONE || share_of(tree, root) > share_of(tree, found)) &&
		    child_named(other, PROFILE_ROOT, profile_node_name(tree->profile, root)) ==
			    NODE_NONE)
			found = root;
	}
	return found;
}

static bool are_one_program(const struct aligner *aligner, node_id old, node_id new)
{
	const struct tree *earlier = &aligner->earlier, *later = &aligner->later;
	if (!(aligner->before->rooted_at_threads && aligner->after->rooted_at_threads) &&
	    fmin(share_of(earlier, old), share_of(later, new)) <= PROGRAM_SHARE)
		return false;
	bool alike = false;
	for (uint32_t i = earlier->first_child[old]; i < earlier->first_child[old + 1]; i++)
		alike |= child_named(later, new,
				     profile_node_name(aligner->before, earlier->children[i])) !=
			 NODE_NONE;
	return alike;
}

/* Code without symbols is named after its binary. */
static void rename_binary(struct aligner *aligner, struct span old, struct span new)
{
	char *old_frame = mem_format("[%.*s]", SPAN_ARG(old));
	char *new_frame = mem_format("[%.*s]", SPAN_ARG(new));
	name_id name = names_find(aligner->before->names, span_of(old_frame));
	name_id renamed = names_find(aligner->after->names, span_of(new_frame));
	if (name != NAME_NONE && renamed != NAME_NONE)
		aligner->names[name] = renamed;
	free(old_frame);
	free(new_frame);
}

static void pair_roots(struct aligner *aligner)
{
	enum {
		MOST_PAIRS = 16
	};
	bool *paired = mem_zalloc(aligner->before->nodes.count, sizeof *paired);
	for (unsigned pairs = 0; pairs < MOST_PAIRS; pairs++) {
		node_id old = lone_root(&aligner->earlier, &aligner->later, paired);
		node_id new = lone_root(&aligner->later, &aligner->earlier, aligner->claimed);
		if (old == NODE_NONE || new == NODE_NONE || !are_one_program(aligner, old, new))
			break;
		paired[old] = aligner->claimed[new] = true;
		aligner->nodes[old] = new;
		struct span old_name = profile_node_name(aligner->before, old);
		struct span new_name = profile_node_name(aligner->after, new);
		rename_binary(aligner, old_name, new_name);
		if (!pairs)
			profile_note(aligner->after, "%.*s and %.*s are compared as one program.",
				     SPAN_ARG(old_name), SPAN_ARG(new_name));
	}
	free(paired);
}

static name_id name_of(const struct aligner *aligner, node_id old)
{
	return aligner->names[aligner->before->nodes.items[old].name];
}

/* The node of the same name, below where the caller has gone. */
static node_id in_place(const struct aligner *aligner, node_id old)
{
	node_id parent = aligner->nodes[aligner->before->nodes.items[old].parent];
	if (parent >= aligner->later_count)
		return NODE_NONE;
	return child_named(&aligner->later, parent,
			   names_text(aligner->after->names, name_of(aligner, old)));
}

static void place(struct aligner *aligner, node_id old, node_id new)
{
	aligner->nodes[old] = new;
	if (new < aligner->later_count)
		aligner->claimed[new] = true;
}

static name_id function_of(const struct aligner *aligner, node_id new)
{
	return aligner->functions.of_frame[aligner->after->nodes.items[new].name];
}

static void list_moves(struct aligner *aligner)
{
	functions_init(&aligner->functions, aligner->after);
	size_t count = names_count(aligner->functions.names);
	aligner->departed = mem_zalloc(count, sizeof *aligner->departed);
	aligner->arrived = mem_zalloc(count, sizeof *aligner->arrived);
	double least = LEAST_FOLLOWED_SHARE * earlier_weight(aligner, PROFILE_ROOT) / MOST_RATIO;
	for (size_t i = 1; i < aligner->later.count; i++) {
		node_id node = aligner->later.preorder[i];
		double weight = weight_to_double(aligner->later.total[node]);
		if (aligner->claimed[node])
			continue;
		aligner->arrived[function_of(aligner, node)] += weight;
		if (weight >= least)
			ARRAY_PUSH(&aligner->arrivals, node);
	}
	for (size_t i = 1; i < aligner->earlier.count; i++) {
		node_id old = aligner->earlier.preorder[i];
		if (aligner->nodes[old] == NODE_NONE)
			aligner->departed[aligner->functions.of_frame[name_of(aligner, old)]] +=
				earlier_weight(aligner, old);
	}
}

/* A small frame deep inside code that is gone has gone with it. */
static bool is_buried(const struct aligner *aligner, node_id old)
{
	const struct profile_node *nodes = aligner->before->nodes.items;
	node_id top = old;
	unsigned levels = 0;
	for (; aligner->nodes[nodes[top].parent] >= aligner->later_count; levels++)
		top = nodes[top].parent;
	return levels > MOST_LOST_CALLERS &&
	       earlier_weight(aligner, old) * MOST_RATIO < earlier_weight(aligner, top);
}

/* The new frame of the same function that is nearest in size; or NODE_NONE. A helper that both the
 * old code and its replacement use has not moved, so the function as a whole must agree too. */
static node_id elsewhere(const struct aligner *aligner, node_id old)
{
	name_id function = aligner->functions.of_frame[name_of(aligner, old)];
	double nearest = log(MOST_RATIO);
	node_id found = NODE_NONE;
	if (share_of(&aligner->earlier, old) < LEAST_FOLLOWED_SHARE ||
	    span_starts(profile_node_name(aligner->before, old), "[") ||
	    fabs(log(aligner->arrived[function] / aligner->departed[function])) > nearest ||
	    is_buried(aligner, old))
		return NODE_NONE;
	for (size_t i = 0; i < aligner->arrivals.count; i++) {
		node_id node = aligner->arrivals.items[i];
		if (aligner->claimed[node] || function_of(aligner, node) != function)
			continue;
		double distance = fabs(log(weight_to_double(aligner->later.total[node]) /
					   earlier_weight(aligner, old)));
		if (distance < nearest) {
			nearest = distance;
			found = node;
		}
	}
	return found;
}

static void place_the_rest(struct aligner *aligner, bool follows)
{
	node_id heaviest_moved = NODE_NONE;
	const struct tree *earlier = &aligner->earlier;
	for (size_t i = 1; i < earlier->count; i++) {
		node_id old = earlier->preorder[i];
		if (aligner->nodes[old] != NODE_NONE)
			continue;
		node_id new = in_place(aligner, old);
		if (new == NODE_NONE && follows && (new = elsewhere(aligner, old)) != NODE_NONE &&
		    (heaviest_moved == NODE_NONE ||
		     share_of(earlier, old) > share_of(earlier, heaviest_moved)))
			heaviest_moved = old;
		node_id parent = aligner->nodes[aligner->before->nodes.items[old].parent];
		place(aligner, old,
		      new != NODE_NONE
			      ? new
			      : profile_child(aligner->after, parent, name_of(aligner, old)));
	}
	if (heaviest_moved != NODE_NONE && share_of(earlier, heaviest_moved) >= LEAST_NOTED_SHARE)
		profile_note(
			aligner->after,
			"Functions whose caller changed, such as %.*s, are compared at their "
			"new place.",
			SPAN_ARG(names_text(aligner->functions.names,
					    function_of(aligner, aligner->nodes[heaviest_moved]))));
}

node_id *align_nodes(struct profile *after, const struct profile *before, double scale,
		     enum alignment alignment)
{
	if (alignment == ALIGN_EXACTLY)
		return profile_import_nodes(after, before);
	struct aligner aligner = {after, before, .later_count = after->nodes.count, .scale = scale};
	tree_init(&aligner.earlier, before);
	tree_init(&aligner.later, after);
	aligner.names = profile_import_names(after, before);
	aligner.claimed = mem_zalloc(after->nodes.count, sizeof *aligner.claimed);
	aligner.nodes = mem_alloc(before->nodes.count, sizeof *aligner.nodes);
	for (node_id node = 0; node < before->nodes.count; node++)
		aligner.nodes[node] = node == PROFILE_ROOT ? PROFILE_ROOT : NODE_NONE;
	pair_roots(&aligner);
	for (size_t i = 1; i < aligner.earlier.count; i++) {
		node_id old = aligner.earlier.preorder[i];
		if (aligner.nodes[old] == NODE_NONE)
			place(&aligner, old, in_place(&aligner, old));
	}
	list_moves(&aligner);
	place_the_rest(&aligner, alignment == ALIGN_FUNCTIONS);

	functions_release(&aligner.functions);
	free(aligner.arrivals.items);
	free(aligner.departed);
	free(aligner.arrived);
	free(aligner.claimed);
	free(aligner.names);
	tree_release(&aligner.earlier);
	tree_release(&aligner.later);
	return aligner.nodes;
}
