#include "collapse/analysis/walk.h"

/* The root is nobody's child or sibling, so its id ends a list. */
#define END PROFILE_ROOT

void walk_init(struct walk *walk, const struct profile *profile)
{
	*walk = (struct walk){
		.profile = profile,
		.first_child = mem_zalloc(profile->nodes.count, sizeof(node_id)),
		.next_sibling = mem_zalloc(profile->nodes.count, sizeof(node_id)),
	};
	for (node_id node = profile->nodes.count; --node > PROFILE_ROOT;) {
		node_id parent = profile->nodes.items[node].parent;
		walk->next_sibling[node] = walk->first_child[parent];
		walk->first_child[parent] = node;
	}
}

bool walk_next(struct walk *walk)
{
	node_id next = (walk->leaving ? walk->next_sibling : walk->first_child)[walk->node];
	if (next != END)
		walk->node = next;
	else if (walk->leaving)
		walk->node = walk->profile->nodes.items[walk->node].parent;
	walk->leaving = next == END;
	return walk->node != PROFILE_ROOT;
}

void walk_release(struct walk *walk)
{
	free(walk->first_child);
	free(walk->next_sibling);
}
