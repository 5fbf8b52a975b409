#include "core/profile/tree.h"

#include "core/base/task.h"

#define FEW_CHILDREN 16
#define MANY_NODES 32768

struct child {
	struct span name;
	node_id node;
};

static int compare_children(const void *a, const void *b)
{
	return span_compare(((const struct child *)a)->name, ((const struct child *)b)->name);
}

static inline bool is_listed(const struct tree *tree, node_id node)
{
	return !tree->total || !weight_is_zero(tree->total[node]) ||
	       (tree->total_before && !weight_is_zero(tree->total_before[node]));
}

static void sum_subtrees(const struct profile *profile, struct weight *weights)
{
	for (size_t id = profile->nodes.count - 1; id > PROFILE_ROOT; id--)
		weight_add(&weights[profile->nodes.items[id].parent], weights[id]);
}

static void add_totals(struct tree *tree)
{
	const struct profile *profile = tree->profile;
	tree->total = mem_alloc(profile->nodes.count, sizeof *tree->total);
	for (node_id id = 0; id < profile->nodes.count; id++)
		tree->total[id] = profile->nodes.items[id].self;
	sum_subtrees(profile, tree->total);
	if (!profile->differential)
		return;
	tree->total_before = mem_alloc(profile->nodes.count, sizeof *tree->total_before);
	for (node_id id = 0; id < profile->nodes.count; id++)
		tree->total_before[id] = profile_before(profile, id);
	sum_subtrees(profile, tree->total_before);
}

/* A counting sort by parent. */
static void group_children(struct tree *tree)
{
	const struct profile_node *nodes = tree->profile->nodes.items;
	size_t node_count = tree->profile->nodes.count;
	tree->first_child = mem_zalloc(node_count + 1, sizeof *tree->first_child);
	tree->children = mem_alloc(node_count, sizeof *tree->children);
	for (node_id id = 1; id < node_count; id++)
		tree->first_child[nodes[id].parent] += is_listed(tree, id);
	for (size_t id = 1; id <= node_count; id++)
		tree->first_child[id] += tree->first_child[id - 1];
	for (size_t id = node_count - 1; id > PROFILE_ROOT; id--)
		if (is_listed(tree, id))
			tree->children[--tree->first_child[nodes[id].parent]] = id;
}

static bool in_order(const struct profile *profile, const node_id *nodes, size_t count)
{
	for (size_t i = 1; i < count; i++)
		if (span_compare(profile_node_name(profile, nodes[i - 1]),
				 profile_node_name(profile, nodes[i])) > 0)
			return false;
	return true;
}

static void sort_by_insertion(const struct profile *profile, node_id *nodes, size_t count)
{
	for (size_t next = 1; next < count; next++) {
		node_id node = nodes[next];
		struct span name = profile_node_name(profile, node);
		size_t at = next;
		for (; at && span_compare(profile_node_name(profile, nodes[at - 1]), name) > 0;
		     at--)
			nodes[at] = nodes[at - 1];
		nodes[at] = node;
	}
}

static void sort_with_names(const struct profile *profile, node_id *nodes, size_t count)
{
	struct child *sorted = mem_alloc(count, sizeof *sorted);
	for (size_t i = 0; i < count; i++)
		sorted[i] = (struct child){profile_node_name(profile, nodes[i]), nodes[i]};
	mem_sort(sorted, count, sizeof *sorted, compare_children);
	for (size_t i = 0; i < count; i++)
		nodes[i] = sorted[i].node;
	free(sorted);
}

struct parents {
	const struct tree *tree;
	node_id first, end;
};

static void sort_children(void *context)
{
	const struct parents *parents = context;
	const struct tree *tree = parents->tree;
	for (node_id id = parents->first; id < parents->end; id++) {
		node_id *children = tree->children + tree->first_child[id];
		size_t count = tree->first_child[id + 1] - tree->first_child[id];
		if (count <= FEW_CHILDREN)
			sort_by_insertion(tree->profile, children, count);
		else if (!in_order(tree->profile, children, count))
			sort_with_names(tree->profile, children, count);
	}
}

static void sort_on_two_threads(const struct tree *tree)
{
	/* The nodes that were met first have the most children. */
	struct parents early = {tree, 0, (node_id)tree->profile->nodes.count / 4};
	struct parents late = {tree, early.end, (node_id)tree->profile->nodes.count};
	struct task task;
	task_start(&task, sort_children, &early);
	sort_children(&late);
	task_finish(&task);
}

static void list_in_preorder(struct tree *tree)
{
	size_t node_count = tree->profile->nodes.count;
	tree->depth = mem_zalloc(node_count, sizeof *tree->depth);
	tree->preorder = mem_alloc(node_count, sizeof *tree->preorder);
	/* Nodes that wait their turn are stacked at the far end of the same array. */
	size_t waiting = node_count;
	tree->preorder[--waiting] = PROFILE_ROOT;
	while (waiting < node_count) {
		node_id node = tree->preorder[waiting++];
		tree->preorder[tree->count++] = node;
		if (tree->depth[node] > tree->max_depth)
			tree->max_depth = tree->depth[node];
		for (uint32_t i = tree->first_child[node + 1]; i > tree->first_child[node]; i--) {
			tree->depth[tree->children[i - 1]] = tree->depth[node] + 1;
			tree->preorder[--waiting] = tree->children[i - 1];
		}
	}
}

void tree_init(struct tree *tree, const struct profile *profile)
{
	*tree = (struct tree){.profile = profile};
	add_totals(tree);
	group_children(tree);
	sort_children(&(struct parents){tree, 0, (node_id)profile->nodes.count});
	list_in_preorder(tree);
}

void tree_init_order(struct tree *tree, const struct profile *profile)
{
	*tree = (struct tree){.profile = profile};
	group_children(tree);
	if (profile->nodes.count >= MANY_NODES)
		sort_on_two_threads(tree);
	else
		sort_children(&(struct parents){tree, 0, (node_id)profile->nodes.count});
}

void tree_release(struct tree *tree)
{
	free(tree->total);
	free(tree->total_before);
	free(tree->first_child);
	free(tree->children);
	free(tree->preorder);
	free(tree->depth);
	*tree = (struct tree){0};
}
