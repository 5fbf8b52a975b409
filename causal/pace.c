#include "causal/pace.h"

#include "core/base/self.h"

#define SHORTEST_LOOK_NS 50000000u
#define LEAST_PATIENCE_NS 200000000u
/* A 90% speed-up of one thread slows the others tenfold. At 100% they may never move. */
#define PATIENCE_IN_VISITS 15
#define PATIENCE_IN_GAPS 3

static struct shared *shared_of(const struct pace *pace)
{
	return pace->trial->target.shared;
}

static uint64_t visits_of(const struct pace *pace, uint32_t point)
{
	return shared_of(pace)->points[point].visits.count;
}

static uint64_t without_delay(uint64_t elapsed_ns, uint64_t delay_ns)
{
	return elapsed_ns > delay_ns ? elapsed_ns - delay_ns : 0;
}

static void note_visits(struct pace *pace)
{
	uint64_t visits = visits_of(pace, pace->point);
	if (visits == pace->visits_seen)
		return;
	uint64_t now_ns = self_now_ns(), delay_ns = shared_of(pace)->ledger.total;
	uint64_t gap_ns = without_delay(now_ns - pace->seen_ns, delay_ns - pace->seen_delay_ns);
	if (pace->seen_ns && gap_ns > pace->gaps_ns[1]) {
		pace->gaps_ns[1] = gap_ns < pace->gaps_ns[0] ? gap_ns : pace->gaps_ns[0];
		pace->gaps_ns[0] = ledger_larger(gap_ns, pace->gaps_ns[0]);
	}
	pace->visits_seen = visits;
	pace->seen_ns = now_ns;
	pace->seen_delay_ns = delay_ns;
}

static bool serve(struct pace *pace)
{
	bool running = trial_serve(pace->trial);
	note_visits(pace);
	return running;
}

static void start_looking(struct pace *pace)
{
	pace->chosen_ns = self_now_ns();
	for (uint32_t point = 0; point < SHARED_POINTS; point++)
		pace->visits_then[point] = visits_of(pace, point);
}

/* Returns its visits since the last choice, or 0 if no point has had two. */
static uint64_t find_slowest(const struct pace *pace, uint32_t *slowest)
{
	uint64_t fewest = 0;
	for (uint32_t point = 0; point < SHARED_POINTS; point++) {
		uint64_t visits = visits_of(pace, point) - pace->visits_then[point];
		if (visits >= 2 && (!fewest || visits < fewest)) {
			fewest = visits;
			*slowest = point;
		}
	}
	return fewest;
}

bool pace_choose_point(struct pace *pace)
{
	while (!pace->chosen_ns && !shared_of(pace)->point_count)
		if (!serve(pace))
			return false;
	if (!pace->chosen_ns)
		start_looking(pace);
	uint32_t point = 0;
	uint64_t visits;
	while (!(visits = find_slowest(pace, &point)) ||
	       self_now_ns() - pace->chosen_ns < SHORTEST_LOOK_NS)
		if (!serve(pace))
			return false;
	pace->interval_ns = (self_now_ns() - pace->chosen_ns) / visits;
	for (size_t i = 0; i < COUNT_OF(pace->gaps_ns); i++)
		pace->gaps_ns[i] -= pace->gaps_ns[i] / 4;
	if (point != pace->point)
		pace->seen_ns = 0;
	pace->point = point;
	start_looking(pace);
	return !pace->trial->target.end_ns;
}

static bool has_stalled(const struct pace *pace, uint64_t start_ns)
{
	uint64_t patience_ns = ledger_larger(PATIENCE_IN_VISITS * pace->interval_ns,
					     PATIENCE_IN_GAPS * pace->gaps_ns[0]);
	return self_now_ns() - ledger_larger(pace->seen_ns, start_ns) >
	       ledger_larger(patience_ns, LEAST_PATIENCE_NS);
}

static bool read_at_next_visit(struct pace *pace, uint64_t start_ns, struct reading *reading)
{
	struct trigger *trigger = &shared_of(pace)->trigger;
	trigger->point = pace->point;
	trigger->visits = visits_of(pace, pace->point) + 1;
	uint64_t armed_ns = self_now_ns();
	trigger->state = TRIGGER_ARMED;
	/* A thread may finish a reading that was given up on: that one is too old. */
	while (serve(pace) && trigger->state != TRIGGER_DONE && !has_stalled(pace, start_ns))
		continue;
	bool done = atomic_exchange(&trigger->state, TRIGGER_IDLE) == TRIGGER_DONE;
	*reading = trigger->reading;
	return done && reading->time_ns >= armed_ns;
}

bool pace_pass(struct pace *pace, struct stretch stretch, struct reading *reading)
{
	uint64_t start_ns = self_now_ns(), start_visits = visits_of(pace, pace->point);
	for (;;) {
		uint64_t elapsed_ns = self_now_ns() - start_ns;
		bool has_visits = visits_of(pace, pace->point) - start_visits + 1 >= stretch.visits;
		if (elapsed_ns >= stretch.least_ns &&
		    (has_visits || elapsed_ns >= stretch.enough_ns))
			return read_at_next_visit(pace, start_ns, reading);
		if (!serve(pace) || has_stalled(pace, start_ns))
			return false;
	}
}
