/* Functions ranked by weight. A function's closures and generic instances count with it, wherever
 * in the tree they are, and recursion counts once. */
#pragma once

#include "collapse/analysis/functions.h"

enum ranking_scope {
	RANKING_ALL,
	/* Only the user's functions. What libraries and the kernel do for one is its self weight.
	 */
	RANKING_OWN,
	/* All, but unnamed code counts with the named function of its module that it runs under. */
	RANKING_NAMED,
};

struct ranking_row {
	struct span name; /* "app::parse" for "app::parse::<u8>::{{closure}}"; a NUL follows it */
	name_id frame;	  /* one of its frames, for profile_frame() */
	enum origin origin;
	struct frame_info
		place; /* that frame's, with the function's hottest line; by ranking_init() */
	struct weight self, total;
	struct weight self_before, total_before; /* zero unless the profile is differential */
};

struct ranking {
	/* By self weight, then total, then name. Threads are not functions and have no rows. */
	ARRAY(struct ranking_row) rows;
	/* The weight of stacks that hold none of the rows' functions. */
	struct weight outside;
	struct functions functions;
};

/* Call origin_infer() first. The ranking borrows only the profile's paths. */
void ranking_init(struct ranking *ranking, const struct profile *profile, enum ranking_scope scope);
/* Much quicker: a row for every function, in no order and with self weights only. */
void ranking_init_self(struct ranking *ranking, const struct profile *profile,
		       enum ranking_scope scope);
/* The same again for the same profile, in another scope. */
void ranking_recount_self(struct ranking *ranking, const struct profile *profile,
			  enum ranking_scope scope);

/* By node_id, for RANKING_ALL and RANKING_OWN. */
struct ranking_map {
	name_id *owners; /* the function that its self weight counts for, or NAME_NONE */
	bool *outermost; /* its weight with all that it calls is part of that function's total */
};

struct ranking_map ranking_map(const struct ranking *ranking, const struct profile *profile,
			       enum ranking_scope scope);
void ranking_map_release(struct ranking_map *map);

void ranking_release(struct ranking *ranking);
/* Reorders the rows by total weight, then self weight, then name. */
void ranking_sort_by_total(struct ranking *ranking);
