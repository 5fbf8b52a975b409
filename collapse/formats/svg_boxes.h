/* Rebuilds a call tree from the boxes of a drawn flame graph. */
#pragma once

#include "core/profile/profile.h"

struct svg_box {
	name_id name;
	struct weight total; /* with its callees */
	double x, width;     /* in any unit, the same for all boxes */
	double y;
};

/* Adds the stacks above, or below, `boxes[root]`, which stands for the whole profile. Reorders
 * the boxes. False if one of them rests on no other. */
bool svg_boxes_fold(struct profile *profile, struct svg_box *boxes, size_t count, size_t root);
