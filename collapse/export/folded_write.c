#include "collapse/export/folded_write.h"

#include "core/base/task.h"
#include "core/profile/tree.h"

/* The next batch of frames is put in order by another thread while this one is written. */
#define BATCH_FRAMES 8192
#define PREFETCH_DISTANCE 8

/* A node gives two things to write: its own line, and the lines below it. They need not be
 * neighbours, since "f" < "f2" < "f;g". */
struct step {
	node_id node;
	bool below;
	size_t prefix_len; /* the bytes that its callers take in a line */
};

/* A step's name, and unless it is `below` the counts that end the line. */
struct frame {
	struct span name;
	size_t prefix_len, counts_len;
};

struct batch {
	ARRAY(struct frame) frames;
	struct buffer counts;
};

struct planner {
	struct tree tree;
	ARRAY(struct step) steps; /* the next is last */
	ARRAY(struct step) ordered, deferred;
	struct batch batch;
};

/* Whether `later` sorts before "EARLIER;", given that it sorts after `earlier`. */
static bool comes_between(struct span earlier, struct span later)
{
	return later.len > earlier.len && (unsigned char)later.ptr[earlier.len] < ';' &&
	       span_equal(span_take(later, earlier.len), earlier);
}

static void plan_children(struct planner *planner, node_id parent, size_t prefix_len)
{
	const struct tree *tree = &planner->tree;
	const struct profile *profile = tree->profile;
	planner->ordered.count = 0;
	for (uint32_t i = tree->first_child[parent]; i < tree->first_child[parent + 1]; i++) {
		node_id node = tree->children[i];
		while (planner->deferred.count) {
			struct step last = planner->deferred.items[planner->deferred.count - 1];
			if (comes_between(profile_node_name(profile, last.node),
					  profile_node_name(profile, node)))
				break;
			ARRAY_PUSH(&planner->ordered, last);
			planner->deferred.count--;
		}
		if (profile_has_stack(profile, node))
			ARRAY_PUSH(&planner->ordered, (struct step){node, false, prefix_len});
		if (tree->first_child[node] < tree->first_child[node + 1])
			ARRAY_PUSH(&planner->deferred, (struct step){node, true, prefix_len});
	}
	for (size_t i = 0; i < planner->deferred.count; i++)
		ARRAY_PUSH(&planner->steps, planner->deferred.items[i]);
	planner->deferred.count = 0;
	for (size_t i = planner->ordered.count; i > 0; i--)
		ARRAY_PUSH(&planner->steps, planner->ordered.items[i - 1]);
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

/* Lists the step's node, and the run of callers below it that need no plan. */
static void take_step(struct planner *planner, struct step step)
{
	const struct tree *tree = &planner->tree;
	struct batch *batch = &planner->batch;
	for (;;) {
		struct frame frame = {profile_node_name(tree->profile, step.node), step.prefix_len};
		if (!step.below) {
			size_t start = batch->counts.len;
			add_counts(&batch->counts, tree->profile, step.node);
			frame.counts_len = batch->counts.len - start;
		}
		ARRAY_PUSH(&batch->frames, frame);
		if (!step.below)
			return;
		step.prefix_len += frame.name.len + 1;
		uint32_t first = tree->first_child[step.node];
		if (tree->first_child[step.node + 1] != first + 1 ||
		    profile_has_stack(tree->profile, tree->children[first]))
			break;
		step.node = tree->children[first];
	}
	plan_children(planner, step.node, step.prefix_len);
}

static void plan_batch(void *context)
{
	struct planner *planner = context;
	planner->batch.frames.count = planner->batch.counts.len = 0;
	while (planner->steps.count && planner->batch.frames.count < BATCH_FRAMES)
		take_step(planner, planner->steps.items[--planner->steps.count]);
}

static void write_batch(const struct batch *batch, struct buffer *line, struct output *output)
{
	struct span counts = buffer_span(&batch->counts);
	for (size_t i = 0; i < batch->frames.count; i++) {
		const struct frame *frame = &batch->frames.items[i];
		if (i + PREFETCH_DISTANCE < batch->frames.count)
			__builtin_prefetch(frame[PREFETCH_DISTANCE].name.ptr);
		line->len = frame->prefix_len;
		buffer_add(line, frame->name);
		if (!frame->counts_len) {
			buffer_add_char(line, ';');
			continue;
		}
		buffer_add(output_buffer(output), buffer_span(line));
		buffer_add(output_buffer(output), span_take(counts, frame->counts_len));
		counts = span_drop(counts, frame->counts_len);
		output_drain(output);
	}
}

static void batch_release(struct batch *batch)
{
	free(batch->frames.items);
	buffer_release(&batch->counts);
}

void folded_write(const struct profile *profile, struct output *output)
{
	output_guard_terminal(output);
	if (profile_has_stack(profile, PROFILE_ROOT)) {
		buffer_add_string(output_buffer(output), FRAME_UNKNOWN);
		add_counts(output_buffer(output), profile, PROFILE_ROOT);
	}
	struct planner planner = {0};
	tree_init_order(&planner.tree, profile);
	plan_children(&planner, PROFILE_ROOT, 0);
	plan_batch(&planner);
	struct batch written = {0};
	struct buffer line = {0};
	while (planner.steps.count) {
		struct batch planned = planner.batch;
		planner.batch = written;
		written = planned;
		struct task planning;
		task_start(&planning, plan_batch, &planner);
		write_batch(&written, &line, output);
		task_finish(&planning);
	}
	write_batch(&planner.batch, &line, output);
	buffer_release(&line);
	batch_release(&written);
	batch_release(&planner.batch);
	tree_release(&planner.tree);
	free(planner.steps.items);
	free(planner.ordered.items);
	free(planner.deferred.items);
}
