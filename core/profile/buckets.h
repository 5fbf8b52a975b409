/* Weight by time, in bounded space.
 *
 * Each sample is appended as a cell with its exact time. When there are too many, cells that differ
 * only by a little time are added up, in buckets that widen as needed. Each width is a multiple of
 * the one before, so the result does not depend on when that happened. */
#pragma once

#include "core/base/memory.h"
#include "core/profile/weight.h"

#define CELL_UNTIMED INT64_MIN

/* The ids mean nothing here: cells are alike if all three are equal. */
struct cell {
	struct weight weight;
	int64_t time_ns; /* from the origin: some instant of its bucket. Or CELL_UNTIMED. */
	uint32_t count;	 /* of samples; 0 if unknown */
	uint32_t node, site, labels;
};

/* All zeros is empty. */
struct buckets {
	ARRAY(struct cell) cells;
	bool exact; /* set it to keep every cell, however many there are */

	bool has_clock;		   /* the rest of this group is 0 without it */
	uint64_t origin_ns;	   /* on the samples' clock; a bucket starts there */
	int64_t first_ns, last_ns; /* what is covered, from the origin; both belong to it */
	uint64_t width_ns;	   /* 0 while times are exact */

	/* Private. */
	size_t limit;
	uint64_t added;
};

void buckets_release(struct buckets *buckets);

/* Extends what is covered to an instant on the samples' clock, and gives it from the origin. */
int64_t buckets_cover(struct buckets *buckets, uint64_t time_ns);
/* Sets the cell's time. 0 stands for a sample without one. */
void buckets_add(struct buckets *buckets, uint64_t time_ns, struct cell cell);
/* The same for a wait, whose weight is the nanoseconds that it lasted from then on. It is added in
 * pieces, so that a range of time gets its part of it. */
void buckets_add_wait(struct buckets *buckets, uint64_t time_ns, struct cell cell);

/* To copy cells: this covers what `from` does, moved by `shift_ns` on the samples' clock, and
 * gives the `offset_ns` for buckets_add_from(), which adds one of its cells. */
int64_t buckets_join(struct buckets *into, const struct buckets *from, uint64_t shift_ns);
void buckets_add_from(struct buckets *into, const struct buckets *from, int64_t offset_ns,
		      struct cell cell);

/* After the last sample: leaves a state that depends on the samples alone, in which either every
 * cell has a time or there is no clock. */
void buckets_settle(struct buckets *buckets);
/* Widens the buckets, to 1 ms at least, until there are at most `most_buckets`; and then until
 * there are at most `most_cells`, or twice that where few buckets would be left. The cells that
 * remain keep their order. */
void buckets_fit(struct buckets *buckets, uint64_t most_buckets, size_t most_cells);
void buckets_drop_clock(struct buckets *buckets);

/* Where the bucket of an instant starts. Both are from the origin. */
static inline int64_t buckets_floor(const struct buckets *buckets, int64_t time_ns)
{
	int64_t width = (int64_t)buckets->width_ns, rest = width ? time_ns % width : 0;
	return time_ns - (rest < 0 ? rest + width : rest);
}

static inline int64_t buckets_middle(const struct buckets *buckets, int64_t time_ns)
{
	return buckets_floor(buckets, time_ns) + (int64_t)(buckets->width_ns / 2);
}

/* The start of the first bucket, from which users count. */
static inline int64_t buckets_start(const struct buckets *buckets)
{
	return buckets_floor(buckets, buckets->first_ns);
}

/* Whether buckets_fit() could have chosen it. */
bool buckets_width_is_valid(uint64_t width_ns);

/* Adds the weight and the count of `more`. The count is unknown if either is. */
static inline void cell_add(struct cell *cell, const struct cell *more)
{
	weight_add(&cell->weight, more->weight);
	if (!cell->count || !more->count ||
	    __builtin_add_overflow(cell->count, more->count, &cell->count))
		cell->count = 0;
}
