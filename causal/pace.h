/* Follows how the program visits its progress points, and waits for visits. Experiments begin and
 * end at visits of one point, so that they hold a whole number of rounds of work. */
#pragma once

#include "causal/trial.h"

/* Set `trial`; the rest starts as zeros. */
struct pace {
	struct trial *trial;
	uint32_t point;	      /* the one that is followed */
	uint64_t interval_ns; /* between its visits, on average */
	/* The two longest recent spells without a visit, apart from pauses. The second tells of
	 * work that comes in bursts; the first may have been a change of phase. */
	uint64_t gaps_ns[2];

	/* Private. */
	uint64_t chosen_ns, visits_then[SHARED_POINTS];
	uint64_t visits_seen, seen_ns, seen_delay_ns;
};

/* A wait is over after `least_ns` and `visits`, or after `enough_ns` with fewer. */
struct stretch {
	uint64_t least_ns;
	uint64_t visits;
	uint64_t enough_ns;
};

/* Waits until a point recurs, and follows the slowest that does. False once the run is over. */
bool pace_choose_point(struct pace *pace);
/* Lets the stretch go by, and takes a reading at the next visit. False if visits have ceased, or
 * the run is over. */
bool pace_pass(struct pace *pace, struct stretch stretch, struct reading *reading);
