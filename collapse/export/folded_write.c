#include "collapse/export/folded_write.h"

#include "core/profile/tree.h"

/* A node gives two things to write: its own line, and the lines below it. They need not be
 * neighbours, since "f" < "f2" < "f;g". */
struct step {
	node_id node;
	bool below;
	size_t prefix_len; /* of its callers in `prefix` */
};

struct writer {
	struct tree tree;
	struct buffer prefix;
	ARRAY(struct step) steps; /* the next is last */
	ARRAY(struct step) ordered, deferred;
};

/* Whether `later` sorts before "EARLIER;", given that it sorts after `earlier`. */
static bool comes_between(struct span earlier, struct span later)
{
	return later.len > earlier.len && (unsigned char)later.ptr[earlier.len] < ';' &&
	       span_equal(span_take(later, earlier.len), earlier);
}

static void plan_children(struct writer *writer, node_id parent)
{
	const struct tree *tree = &writer->tree;
	const struct profile *profile = tree->profile;
	writer->ordered.count = 0;
	for (uint32_t i = tree->first_child[parent]; i < tree->first_child[parent + 1]; i++) {
		node_id node = tree->children[i];
		while (writer->deferred.count) {
			struct step last = writer->deferred.items[writer->deferred.count - 1];
			if (comes_between(profile_node_name(profile, last.node),
					  profile_node_name(profile, node)))
				break;
			ARRAY_PUSH(&writer->ordered, last);
			writer->deferred.count--;
		}
		if (profile_has_stack(profile, node))
			ARRAY_PUSH(&writer->ordered,
				   (struct step){node, false, writer->prefix.len});
		if (tree->first_child[node] < tree->first_child[node + 1])
			ARRAY_PUSH(&writer->deferred,
				   (struct step){node, true, writer->prefix.len});
	}
	for (size_t i = 0; i < writer->deferred.count; i++)
		ARRAY_PUSH(&writer->steps, writer->deferred.items[i]);
	writer->deferred.count = 0;
	for (size_t i = writer->ordered.count; i > 0; i--)
		ARRAY_PUSH(&writer->steps, writer->ordered.items[i - 1]);
}

/* Adds the node to the prefix, and the run of callers below it that need no plan. Gives the last.
 */
static node_id descend(struct writer *writer, node_id node)
{
	const struct tree *tree = &writer->tree;
	for (;;) {
		buffer_add(&writer->prefix, profile_node_name(tree->profile, node));
		buffer_add_char(&writer->prefix, ';');
		uint32_t first = tree->first_child[node];
		if (tree->first_child[node + 1] != first + 1 ||
		    profile_has_stack(tree->profile, tree->children[first]))
			return node;
		node = tree->children[first];
	}
}

static void add_counts(struct buffer *out, const struct profile *profile, node_id node)
{
	if (profile->differential) {
		buffer_add_char(out, ' ');
		weight_format(out, profile_before(profile, node));
	}
	buffer_add_char(out, ' ');
	weight_format(out, profile->nodes.items[node].self);
	buffer_add_char(out, '\n');
}

void folded_write(const struct profile *profile, struct output *output)
{
	struct writer writer = {0};
	struct buffer *out = output_buffer(output);
	output_guard_terminal(output);
	tree_init_order(&writer.tree, profile);
	if (profile_has_stack(profile, PROFILE_ROOT)) {
		buffer_add_string(out, FRAME_UNKNOWN);
		add_counts(out, profile, PROFILE_ROOT);
	}
	plan_children(&writer, PROFILE_ROOT);
	while (writer.steps.count) {
		struct step step = writer.steps.items[--writer.steps.count];
		writer.prefix.len = step.prefix_len;
		if (step.below) {
			plan_children(&writer, descend(&writer, step.node));
		} else {
			buffer_add(out, buffer_span(&writer.prefix));
			buffer_add(out, profile_node_name(profile, step.node));
			add_counts(out, profile, step.node);
			output_drain(output);
		}
	}
	tree_release(&writer.tree);
	buffer_release(&writer.prefix);
	free(writer.steps.items);
	free(writer.ordered.items);
	free(writer.deferred.items);
}
