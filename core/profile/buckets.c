#include "core/profile/buckets.h"

#include "core/base/hash.h"

#define MILLISECOND 1000000u
/* About 36 years. Sums of a few such times cannot overflow. */
#define FARTHEST_NS ((int64_t)1 << 60)
#define EXACT_CELLS (1u << 19)
#define MOST_BUCKETS_IN_MEMORY (1u << 20)
/* Twice the cells are worth it to keep this many, such as the seconds of ten minutes. */
#define USEFUL_BUCKETS 640
/* Fewer would save little, since the cells are then hardly more than the stacks. */
#define FEWEST_BUCKETS 8
/* Samples without a time go to the start, unless they are more than this share of all. */
#define MOST_UNTIMED 0.01
/* The recorder reports a long wait about once a second. */
#define MOST_PIECES_OF_WAIT 64
#define SHORTEST_PIECE_NS (4 * MILLISECOND)

void buckets_release(struct buckets *buckets)
{
	free(buckets->cells.items);
	*buckets = (struct buckets){0};
}

static int64_t clamp(int64_t value, int64_t least, int64_t most)
{
	return value < least ? least : value > most ? most : value;
}

static int64_t within_reach(int64_t time_ns)
{
	return clamp(time_ns, -FARTHEST_NS, FARTHEST_NS);
}

int64_t buckets_cover(struct buckets *buckets, uint64_t time_ns)
{
	if (!buckets->has_clock) {
		buckets->has_clock = true;
		buckets->origin_ns = time_ns;
	}
	int64_t offset = within_reach((int64_t)(time_ns - buckets->origin_ns));
	if (offset < buckets->first_ns)
		buckets->first_ns = offset;
	if (offset > buckets->last_ns)
		buckets->last_ns = offset;
	return offset;
}

/* Round widths, so that the times that people type fall between buckets. */
static uint64_t next_width(uint64_t width_ns)
{
	static const uint32_t widths_ms[] = {1,	    2,	    10,	    20,	     100,
					     200,   1000,   2000,   10000,   20000,
					     60000, 120000, 600000, 1200000, 3600000};
	for (size_t i = 0; i < COUNT_OF(widths_ms); i++)
		if ((uint64_t)widths_ms[i] * MILLISECOND > width_ns)
			return (uint64_t)widths_ms[i] * MILLISECOND;
	return 2 * width_ns;
}

bool buckets_width_is_valid(uint64_t width_ns)
{
	uint64_t valid = 0;
	while (valid < width_ns && valid < FARTHEST_NS)
		valid = next_width(valid);
	return valid == width_ns;
}

static uint64_t bucket_count(const struct buckets *buckets)
{
	return (uint64_t)(buckets->last_ns - buckets_start(buckets)) / buckets->width_ns + 1;
}

static bool are_alike(const struct cell *a, const struct cell *b)
{
	return a->time_ns == b->time_ns && a->node == b->node && a->site == b->site &&
	       a->labels == b->labels;
}

static void add_up_alike(struct buckets *buckets)
{
	size_t slot_count = 16, kept = 0;
	while (slot_count < 2 * buckets->cells.count)
		slot_count *= 2;
	uint32_t *slots = mem_zalloc(slot_count, sizeof *slots); /* indexes from 1 */
	struct cell *cells = buckets->cells.items;
	for (size_t i = 0; i < buckets->cells.count; i++) {
		struct cell cell = cells[i];
		if (cell.time_ns != CELL_UNTIMED)
			cell.time_ns = buckets_floor(buckets, cell.time_ns);
		size_t at = hash_u64(hash_u64((uint64_t)cell.node << 32 | cell.site) ^
				     ((uint64_t)cell.time_ns + cell.labels));
		while (slots[at &= slot_count - 1] && !are_alike(&cells[slots[at] - 1], &cell))
			at++;
		if (slots[at]) {
			cell_add(&cells[slots[at] - 1], &cell);
		} else {
			cells[kept++] = cell;
			slots[at] = (uint32_t)kept;
		}
	}
	buckets->cells.count = kept;
	free(slots);
}

void buckets_fit(struct buckets *buckets, uint64_t most_buckets, size_t most_cells)
{
	while (buckets->has_clock && (!buckets->width_ns || bucket_count(buckets) > most_buckets))
		buckets->width_ns = next_width(buckets->width_ns);
	while (buckets->cells.count > most_cells) {
		add_up_alike(buckets);
		if (!buckets->has_clock || bucket_count(buckets) <= FEWEST_BUCKETS ||
		    buckets->cells.count <=
			    (bucket_count(buckets) <= USEFUL_BUCKETS ? 2 : 1) * most_cells)
			break;
		buckets->width_ns = next_width(buckets->width_ns);
	}
}

static void shrink(struct buckets *buckets)
{
	buckets_fit(buckets, MOST_BUCKETS_IN_MEMORY, EXACT_CELLS * 2 / 3);
	buckets->limit = buckets->cells.count * 3 / 2;
}

static void push(struct buckets *buckets, struct cell cell)
{
	if (buckets->cells.count >= EXACT_CELLS && buckets->cells.count >= buckets->limit &&
	    !buckets->exact)
		shrink(buckets);
	ARRAY_PUSH(&buckets->cells, cell);
}

void buckets_add(struct buckets *buckets, uint64_t time_ns, struct cell cell)
{
	cell.time_ns = time_ns ? buckets_cover(buckets, time_ns) : CELL_UNTIMED;
	buckets->added++;
	push(buckets, cell);
}

void buckets_add_wait(struct buckets *buckets, uint64_t time_ns, struct cell cell)
{
	uint64_t pieces = time_ns && cell.count == 1 ? cell.weight.whole / SHORTEST_PIECE_NS : 0;
	if (pieces > MOST_PIECES_OF_WAIT)
		pieces = MOST_PIECES_OF_WAIT;
	for (; pieces > 1; pieces--) {
		struct cell piece = cell;
		piece.weight = weight_of(cell.weight.whole / pieces);
		piece.count = 0;
		buckets_add(buckets, time_ns, piece);
		time_ns += piece.weight.whole;
		cell.weight.whole -= piece.weight.whole;
		cell.count = 0;
	}
	buckets_add(buckets, time_ns, cell);
}

int64_t buckets_join(struct buckets *into, const struct buckets *from, uint64_t shift_ns)
{
	into->added += from->added;
	if (!from->has_clock)
		return 0;
	uint64_t origin_ns = from->origin_ns + shift_ns;
	if (!into->has_clock) {
		into->has_clock = true;
		into->origin_ns = origin_ns;
		into->first_ns = into->last_ns = from->first_ns;
	}
	buckets_cover(into, origin_ns + (uint64_t)from->first_ns);
	buckets_cover(into, origin_ns + (uint64_t)from->last_ns);
	if (from->width_ns > into->width_ns)
		into->width_ns = from->width_ns;
	return within_reach((int64_t)(origin_ns - into->origin_ns));
}

void buckets_add_from(struct buckets *into, const struct buckets *from, int64_t offset_ns,
		      struct cell cell)
{
	if (cell.time_ns != CELL_UNTIMED)
		cell.time_ns = clamp(buckets_middle(from, cell.time_ns) + offset_ns, into->first_ns,
				     into->last_ns);
	push(into, cell);
}

void buckets_drop_clock(struct buckets *buckets)
{
	for (size_t i = 0; i < buckets->cells.count; i++)
		buckets->cells.items[i].time_ns = CELL_UNTIMED;
	buckets->has_clock = false;
	buckets->origin_ns = buckets->width_ns = 0;
	buckets->first_ns = buckets->last_ns = 0;
}

void buckets_settle(struct buckets *buckets)
{
	if (buckets->added > EXACT_CELLS && !buckets->exact)
		shrink(buckets);
	if (!buckets->has_clock)
		return;
	int64_t start = buckets_start(buckets);
	struct weight timed = {0}, untimed = {0};
	for (size_t i = 0; i < buckets->cells.count; i++) {
		struct cell *cell = &buckets->cells.items[i];
		weight_add(cell->time_ns == CELL_UNTIMED ? &untimed : &timed, cell->weight);
		cell->time_ns = cell->time_ns == CELL_UNTIMED ? 0 : cell->time_ns - start;
	}
	buckets->origin_ns += (uint64_t)start;
	buckets->first_ns -= start;
	buckets->last_ns -= start;
	if (!buckets->last_ns || weight_to_double(untimed) > MOST_UNTIMED * weight_to_double(timed))
		buckets_drop_clock(buckets);
}
