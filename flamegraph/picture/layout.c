#include "flamegraph/picture/layout.h"

/* Between a differential graph and its vanished stacks, as a share of both. */
#define VANISHED_GAP 0.01
/* Rows whose boxes cover less of the width than this hold only thin towers. */
#define LEAST_ROW_COVER 0.05
/* So many of those rows stay, and so many rows in all; and cutting fewer is not worth a remark. */
#define TOWER_ROWS_KEPT 12
#define FEWEST_ROWS_KEPT 40
#define FEWEST_ROWS_CUT 20

static void add_box(struct layout *layout, struct box box)
{
	ARRAY_PUSH(&layout->boxes, box);
	if (box.row >= layout->rows)
		layout->rows = box.row + 1;
}

void layout_end_crowd(struct layout *layout)
{
	if (layout->crowd.number && layout->crowd.width >= layout->min_width)
		add_box(layout, layout->crowd);
	layout->crowd.number = 0;
}

static void join_crowd(struct layout *layout, struct box box)
{
	struct box *crowd = &layout->crowd;
	if (crowd->row != box.row || box.x - (crowd->x + crowd->width) >= layout->min_width)
		layout_end_crowd(layout);
	if (!crowd->number) {
		*crowd = (struct box){box.x, .row = box.row, .node = box.node, .kind = BOX_CROWD,
				      .vanished = box.vanished};
		layout->widest_in_crowd = 0;
	}
	if (box.width > layout->widest_in_crowd) {
		layout->widest_in_crowd = box.width;
		crowd->node = box.node;
	}
	crowd->number++;
	crowd->weight += box.weight;
	crowd->width = box.x + box.width - crowd->x;
}

bool layout_offer(struct layout *layout, struct box box)
{
	if (box.kind != BOX_ROOT && box.width < layout->min_width) {
		if (layout->crowds && box.kind == BOX_FRAME)
			join_crowd(layout, box);
		return false;
	}
	layout_end_crowd(layout);
	double *weights = ARRAY_RESERVE(&layout->last_weights, box.row + 1);
	box.narrows = box.kind == BOX_ROOT || box.weight < LAYOUT_NEARLY_ALL * weights[box.row - 1];
	weights[box.row] = box.weight;
	add_box(layout, box);
	return true;
}

void layout_cut_towers(struct layout *layout)
{
	double *cover = mem_zalloc(layout->rows, sizeof *cover);
	struct box *boxes = layout->boxes.items;
	for (size_t i = 0; i < layout->boxes.count; i++)
		cover[boxes[i].row] += boxes[i].width;
	uint32_t rows = layout->rows;
	while (rows && cover[rows - 1] < LEAST_ROW_COVER * layout->width)
		rows--;
	free(cover);
	rows = rows + TOWER_ROWS_KEPT > FEWEST_ROWS_KEPT ? rows + TOWER_ROWS_KEPT
							 : FEWEST_ROWS_KEPT;
	if (rows + FEWEST_ROWS_CUT > layout->rows)
		return;
	size_t kept = 0;
	for (size_t i = 0; i < layout->boxes.count; i++)
		if (boxes[i].row < rows)
			boxes[kept++] = boxes[i];
	layout->boxes.count = kept;
	layout->rows_cut = layout->rows - rows;
	layout->rows = rows;
}

void layout_release(struct layout *layout)
{
	free(layout->boxes.items);
	free(layout->last_weights.items);
}

/* A frame whose children are being placed. Positions are weights. */
struct visit {
	uint32_t next_child, end_child;
	double next_start;
};

struct walk {
	const struct tree *tree;
	const struct weight *totals;
	double scale; /* pixels per weight */
	bool vanished;
	ARRAY(struct visit) stack;
};

static void visit(struct layout *layout, struct walk *walk, node_id node, double start)
{
	double weight = weight_to_double(walk->totals[node]);
	struct box box = {
		.x = start * walk->scale,
		.width = weight * walk->scale,
		.weight = weight,
		.row = (uint32_t)walk->stack.count,
		.node = node,
		.kind = node == PROFILE_ROOT ? BOX_ROOT : BOX_FRAME,
		.vanished = walk->vanished,
	};
	const uint32_t *first_child = walk->tree->first_child;
	if (weight > 0 && layout_offer(layout, box))
		ARRAY_PUSH(&walk->stack,
			   (struct visit){first_child[node], first_child[node + 1], start});
}

static void place_tree(struct layout *layout, struct walk walk, double root_start)
{
	visit(layout, &walk, PROFILE_ROOT, root_start);
	while (walk.stack.count) {
		struct visit *top = &walk.stack.items[walk.stack.count - 1];
		if (top->next_child == top->end_child) {
			walk.stack.count--;
			continue;
		}
		node_id child = walk.tree->children[top->next_child++];
		double start = top->next_start;
		top->next_start += weight_to_double(walk.totals[child]);
		visit(layout, &walk, child, start);
	}
	layout_end_crowd(layout);
	free(walk.stack.items);
}

/* For each node, the other side's weight in the stacks through it whose last frame is missing. */
static struct weight *sum_missing(const struct layout *layout, const struct tree *tree,
				  const struct weight *drawn, const struct weight *other)
{
	const struct profile *profile = tree->profile;
	struct weight *totals = mem_zalloc(profile->nodes.count, sizeof *totals);
	for (node_id id = 0; id < profile->nodes.count; id++) {
		node_id parent = profile->nodes.items[id].parent;
		if (weight_is_zero(drawn[id]) &&
		    (id == PROFILE_ROOT ||
		     (weight_is_zero(drawn[parent]) ? !weight_is_zero(totals[parent])
						    : layout->changes[id].stands_out)))
			totals[id] = other[id];
	}
	for (size_t id = profile->nodes.count; --id > PROFILE_ROOT;)
		if (!weight_is_zero(drawn[profile->nodes.items[id].parent]))
			weight_add(&totals[profile->nodes.items[id].parent], totals[id]);
	return totals;
}

void layout_graph(struct layout *layout, const struct tree *tree, double full_weight)
{
	const struct weight *drawn = layout->earlier_widths ? tree->total_before : tree->total;
	const struct weight *other = layout->earlier_widths ? tree->total : tree->total_before;
	struct weight *vanished = other ? sum_missing(layout, tree, drawn, other) : NULL;
	double gone = vanished ? weight_to_double(vanished[PROFILE_ROOT]) : 0;
	double gap = gone > 0 && full_weight > 0 ? (full_weight + gone) * VANISHED_GAP : 0;
	double scale = layout->width / (full_weight + gap + gone);
	place_tree(layout, (struct walk){tree, drawn, scale}, 0);
	if (vanished)
		place_tree(layout, (struct walk){tree, vanished, scale, true}, full_weight + gap);
	if (gap > 0)
		layout->divider_x = (full_weight + gap / 2) * scale;
	free(vanished);
}
