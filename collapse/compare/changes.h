/* The change of each frame and each function of a differential profile. */
#pragma once

#include "collapse/analysis/ranking.h"
#include "collapse/compare/noise.h"

/* Makes sure that the profile has its `comparison`, which two columns of folded text lack. Call it
 * before the others. */
void changes_prepare(struct profile *profile);

/* Adds each node's self weight to the items that it belongs to. `items` starts as zeros. */
typedef void changes_gather(const void *context, const double *selves, double *items);
/* The caller frees the array, here and below. */
struct change *changes_of_items(const struct profile *profile, const struct comparison *comparison,
				size_t count, changes_gather *gather, const void *context);

/* Of each node with all that it calls, by node_id. */
struct change *changes_of_nodes(const struct profile *profile);
/* Of the whole, as it was measured. */
struct change changes_of_total(const struct profile *profile);

struct function_change {
	struct change self, total;
};

/* In the order of the ranking's rows, which was made with this scope. */
struct function_change *changes_of_functions(const struct profile *profile,
					     const struct ranking *ranking,
					     enum ranking_scope scope);

/* The weight that was gained or lost, after allowing for the machine. */
double change_amount(const struct profile *profile, struct change change);
