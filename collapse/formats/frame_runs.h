/* For formats whose stacks refer to a table of places, each of which stands for a run of frames:
 * a function and those that were inlined into it. A small file of that kind can describe a huge
 * tree, so the steps through long runs are remembered, and the tree's size is limited. */
#pragma once

#include "collapse/text/reader.h"

struct run_frame {
	name_id name;
	uint32_t line;	  /* that was running; 0 if unknown */
	const char *file; /* from profile_keep(), or NULL */
};

/* Its frames lie in `frames`, innermost first. */
struct frame_run {
	uint32_t first, count;
};

/* How far a stack has come. All zeros is the root. */
struct stack_place {
	node_id node;
	site_id site;
};

/* All zeros but `reader` is ready. */
struct frame_runs {
	struct reader *reader;
	ARRAY(struct run_frame) frames;

	/* Private. */
	uint32_t open_first;
	struct names *steps;
	ARRAY(struct stack_place) step_ends;
	size_t expanded_count;
};

/* A run is the frames that were pushed since the last one was closed. */
void frame_runs_push(struct frame_runs *runs, struct run_frame frame);
struct frame_run frame_runs_close(struct frame_runs *runs);
/* A run of one frame. */
struct frame_run frame_runs_single(struct frame_runs *runs, name_id name);

/* Moves `place` down through the run's frames. Fails past a limit. */
bool frame_runs_enter(struct frame_runs *runs, struct frame_run run, struct stack_place *place,
		      struct error *err);
/* Counts work towards that limit, for a reader whose table lets stacks share their callers. */
bool frame_runs_spend(struct frame_runs *runs, size_t frame_count, struct error *err);
/* Adds a sample there, or to FRAME_UNKNOWN at the root. Sets its node and site. */
void frame_runs_add(struct frame_runs *runs, struct stack_place place,
		    struct profile_sample sample);
void frame_runs_release(struct frame_runs *runs);
