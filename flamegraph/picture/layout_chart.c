/* Flame charts. viewer/chart.js joins samples by the same rules. */
#include "core/profile/timeline.h"
#include "flamegraph/picture/layout.h"

#define USUAL_INTERVAL_NS 1e6
/* A sample lasts until the next one, unless that comes this many intervals later or more. */
#define PAUSE_INTERVALS 2
/* A frame that is on both sides of a pause is one call, if the pause is short: the longer the call
 * has lasted, the longer it may be. Otherwise it is more likely two calls. */
#define SHORT_PAUSE_NS 20e6
#define PAUSE_PER_TIME_SO_FAR 4
#define LONG_PAUSE_NS 100e6

/* A frame for as long as it stayed on one thread's stack. Times are from the first sample, or
 * are weights where there is no clock. */
struct stay {
	double start, end, weight;
	node_id node; /* of a pause, the frame below it */
	uint32_t thread;
	size_t after; /* the index that follows its descendants */
	bool is_pause;
};

struct chart {
	const struct tree *tree;
	struct timeline timeline;
	bool has_clock, pauses;
	double interval_ns;
	ARRAY(struct stay) stays; /* in preorder */
	size_t *open;		  /* by depth: the stays that the last sample was in */
	size_t open_count;
	double now, weight_so_far, latest;
};

static int compare_intervals(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
	return (a > b) - (a < b);
}

static double median_interval_ns(const struct timeline *timeline)
{
	uint64_t *intervals = mem_alloc(timeline->count, sizeof *intervals);
	size_t count = 0;
	for (size_t i = 1; i < timeline->count; i++) {
		const struct profile_moment *moment = &timeline->moments[i];
		if (moment->thread == moment[-1].thread && moment->time_ns > moment[-1].time_ns)
			intervals[count++] = moment->time_ns - moment[-1].time_ns;
	}
	mem_sort(intervals, count, sizeof *intervals, compare_intervals);
	size_t middle = count / 2;
	double median = count ? (double)intervals[middle] : USUAL_INTERVAL_NS;
	free(intervals);
	return median;
}

static void close_to_depth(struct chart *chart, size_t depth)
{
	while (chart->open_count > depth) {
		struct stay *stay = &chart->stays.items[chart->open[--chart->open_count]];
		stay->end = chart->now;
		stay->weight = chart->weight_so_far - stay->weight;
		stay->after = chart->stays.count;
	}
}

static bool is_open(const struct chart *chart, node_id node)
{
	uint32_t depth = chart->tree->depth[node];
	return depth < chart->open_count && chart->stays.items[chart->open[depth]].node == node;
}

/* Takes time in proportion to the frames that change, not to the depth. */
static void open_stack(struct chart *chart, const struct profile_moment *moment, double start)
{
	const struct profile_node *nodes = chart->tree->profile->nodes.items;
	size_t count = chart->tree->depth[moment->node] + 1, kept = count;
	for (node_id node = moment->node; kept && !is_open(chart, node); node = nodes[node].parent)
		kept--;
	close_to_depth(chart, kept);
	if (kept && start > chart->now && chart->pauses) {
		struct stay pause = {chart->now,
				     start,
				     0,
				     chart->stays.items[chart->open[kept - 1]].node,
				     moment->thread,
				     chart->stays.count + 1,
				     true};
		ARRAY_PUSH(&chart->stays, pause);
	}

	size_t first = chart->stays.count;
	ARRAY_RESERVE(&chart->stays, first + count - kept);
	chart->stays.count += count - kept;
	node_id node = moment->node;
	for (size_t depth = count; depth-- > kept; node = nodes[node].parent) {
		chart->open[depth] = first + depth - kept;
		chart->stays.items[chart->open[depth]] =
			(struct stay){start, .weight = chart->weight_so_far, node, moment->thread};
	}
	chart->open_count = count;
}

static void close_before_pause(struct chart *chart, double pause_ns)
{
	size_t lane = chart->tree->profile->rooted_at_threads ? 2 : 1; /* with the thread's name */
	while (chart->open_count > lane) {
		double start = chart->stays.items[chart->open[chart->open_count - 1]].start;
		if (pause_ns < LONG_PAUSE_NS &&
		    pause_ns < SHORT_PAUSE_NS + PAUSE_PER_TIME_SO_FAR * (chart->now - start))
			break;
		close_to_depth(chart, chart->open_count - 1);
	}
}

static void add_sample(struct chart *chart, size_t index)
{
	const struct timeline *timeline = &chart->timeline;
	const struct profile_moment *moment = &timeline->moments[index];
	bool last = index + 1 == timeline->count || moment[1].thread != moment->thread;
	double weight = weight_to_double(moment->weight), start = chart->now, end = start + weight;
	if (chart->has_clock) {
		bool timed = chart->tree->profile->unit == UNIT_NANOSECONDS;
		double length = timed ? weight : chart->interval_ns;
		double next = last ? 0 : (double)(moment[1].time_ns - timeline->first_ns);
		start = (double)(moment->time_ns - timeline->first_ns);
		bool pause = last || next < start || next - start >= PAUSE_INTERVALS * length;
		end = pause ? start + length : next;
		close_before_pause(chart, start - chart->now);
	}
	open_stack(chart, moment, start);
	chart->now = end;
	chart->weight_so_far += weight;
	if (end > chart->latest)
		chart->latest = end;
	if (last) {
		close_to_depth(chart, 0);
		chart->now = 0;
	}
}

static void place_stays(struct layout *layout, const struct chart *chart)
{
	double scale = layout->width / chart->latest;
	uint32_t lane_row = 0;
	for (size_t i = 0; i < chart->stays.count;) {
		const struct stay *stay = &chart->stays.items[i];
		bool is_lane = stay->node == PROFILE_ROOT && !stay->is_pause;
		if (is_lane && i) {
			layout_end_crowd(layout);
			lane_row = layout->rows + 1;
		}
		struct box box = {
			.x = stay->start * scale,
			.width = (stay->end - stay->start) * scale,
			.weight = stay->weight,
			.row = lane_row + chart->tree->depth[stay->node] + stay->is_pause,
			.node = stay->node,
			.number = stay->thread,
			.kind = stay->is_pause ? BOX_PAUSE
				: is_lane      ? BOX_ROOT
					       : BOX_FRAME,
		};
		i = layout_offer(layout, box) ? i + 1 : stay->after;
	}
	layout_end_crowd(layout);
}

void layout_chart(struct layout *layout, const struct tree *tree)
{
	struct chart chart = {
		.tree = tree,
		.pauses = layout->pauses,
		.open = mem_alloc(tree->max_depth + 1, sizeof *chart.open),
	};
	timeline_init(&chart.timeline, tree->profile);
	chart.has_clock = chart.timeline.last_ns > chart.timeline.first_ns;
	chart.interval_ns = median_interval_ns(&chart.timeline);
	for (size_t i = 0; i < chart.timeline.count; i++)
		add_sample(&chart, i);
	place_stays(layout, &chart);
	layout->duration_ns = chart.has_clock ? chart.latest : 0;
	timeline_release(&chart.timeline);
	free(chart.stays.items);
	free(chart.open);
}
