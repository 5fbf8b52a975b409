#include "collapse/formats/svg_boxes.h"

#include <math.h>

/* Stands for the stacks whose outermost frame was not drawn. */
#define FRAME_NOT_DRAWN "[not drawn]"

/* How far rounding can move an edge: a tenth of a pixel is exact, percentages have 4 decimals. */
#define ROUNDING 0.00011

enum {
	MAX_CANDIDATES = 1000 /* how many callers are tried for a box that has no width */
};

struct placed {
	node_id node;
	struct weight own; /* what no callee has claimed yet */
};

struct rebuild {
	struct profile *profile;
	const struct svg_box *boxes;
	struct placed *placed;
	bool guessed;
};

static int compare_doubles(double a, double b)
{
	return (a > b) - (a < b);
}

static int compare_boxes(const void *left, const void *right)
{
	const struct svg_box *a = left, *b = right;
	int order = compare_doubles(a->y, b->y);
	order = order ? order : compare_doubles(a->x, b->x);
	order = order ? order : compare_doubles(a->width, b->width);
	return order ? order : (a->name > b->name) - (a->name < b->name);
}

static bool has_width(const struct svg_box *box)
{
	return box->width > 2 * ROUNDING;
}

/* The last box of the row [first, end) that starts at or before `x`, or `end`. */
static size_t last_starting_by(const struct svg_box *boxes, size_t first, size_t end, double x)
{
	size_t started = SORTED_COUNT(i, end - first, boxes[first + i].x <= x);
	return started ? first + started - 1 : end;
}

/* The box of the row [first, end) that `box` rests on, or `end`. A box that was rounded to no
 * width may touch several; then their weights decide, if they can. */
static size_t find_caller(struct rebuild *tree, size_t first, size_t end, const struct svg_box *box)
{
	double middle = box->x + box->width / 2, slack = has_width(box) ? 0 : ROUNDING;
	size_t last = last_starting_by(tree->boxes, first, end, middle + slack), found = end;
	if (last == end || middle > tree->boxes[last].x + tree->boxes[last].width + ROUNDING)
		return end;
	if (has_width(box))
		return last;
	for (size_t at = last + 1; at-- > first && last - at < MAX_CANDIDATES;) {
		if (tree->boxes[at].x + tree->boxes[at].width + slack < middle)
			break;
		if (weight_compare(tree->placed[at].own, box->total) < 0)
			continue;
		tree->guessed |= found != end;
		if (found == end ||
		    weight_compare(tree->placed[at].own, tree->placed[found].own) < 0)
			found = at;
	}
	return found == end ? last : found;
}

/* Places the row [start, end) on the row [callers, start), the boxes that have a width first. */
static bool place_row(struct rebuild *tree, size_t callers, size_t start, size_t end)
{
	for (int wide = 1; wide >= 0; wide--) {
		for (size_t at = start; at < end; at++) {
			const struct svg_box *box = &tree->boxes[at];
			if (has_width(box) != wide)
				continue;
			size_t found = find_caller(tree, callers, start, box);
			if (found == start)
				return false;
			struct placed *caller = &tree->placed[found];
			caller->own = weight_subtract(caller->own, box->total);
			tree->placed[at] = (struct placed){
				profile_child(tree->profile, caller->node, box->name), box->total};
		}
	}
	return true;
}

bool svg_boxes_fold(struct profile *profile, struct svg_box *boxes, size_t count, size_t root)
{
	struct svg_box whole = boxes[root];
	boxes[root] = boxes[0];
	boxes[0] = whole;
	for (size_t i = 0; i < count; i++)
		boxes[i].y = fabs(boxes[i].y - whole.y);
	mem_sort(boxes + 1, count - 1, sizeof *boxes, compare_boxes);

	struct rebuild tree = {profile, boxes, mem_alloc(count, sizeof *tree.placed)};
	tree.placed[0] = (struct placed){PROFILE_ROOT, whole.total};
	bool ok = true;
	for (size_t callers = 0, start = 1, end = 1; ok && start < count; start = end) {
		while (end < count && boxes[end].y == boxes[start].y)
			end++;
		ok = boxes[start].y > 0 && place_row(&tree, callers, start, end);
		callers = start;
	}
	if (ok && !weight_is_zero(tree.placed[0].own))
		tree.placed[0].node = profile_child(profile, PROFILE_ROOT,
						    profile_name(profile, SPAN(FRAME_NOT_DRAWN)));
	for (size_t i = 0; ok && i < count; i++)
		if (!weight_is_zero(tree.placed[i].own))
			profile_add_untimed(profile, tree.placed[i].node, tree.placed[i].own);
	if (tree.guessed)
		profile_note(profile,
			     "some frames are too narrow to tell which caller they rest on, "
			     "and were given the likeliest");
	free(tree.placed);
	return ok;
}
