/* Progress points, behind coz's ABI. A visit is a bare increment in the program, so the runtime
 * learns of it only when it next runs: at a sample, around a wait, or when the point calls it. */
#include "causal/runtime/runtime.h"

#include <sched.h>
#include <string.h>

/* NULL if the table is full. The caller holds the lock. */
static struct shared_point *find_point(struct shared *shared, const char *name, bool is_latency)
{
	uint32_t count = shared->point_count;
	for (uint32_t i = 0; i < count; i++) {
		struct shared_point *point = &shared->points[i];
		if (point->is_latency == is_latency &&
		    strncmp(point->name, name, SHARED_NAME_BYTES - 1) == 0)
			return point;
	}
	if (count >= SHARED_POINTS) {
		shared->health.refused_points++;
		return NULL;
	}
	struct shared_point *point = &shared->points[count];
	memcpy(point->name, name, strnlen(name, SHARED_NAME_BYTES - 1));
	point->is_latency = is_latency;
	if (is_latency)
		shared->has_latency_points = true;
	shared->point_count = count + 1;
	return point;
}

EXPORT struct counter *_coz_get_counter(int kind, const char *name)
{
	static atomic_flag lock = ATOMIC_FLAG_INIT;
	runtime_attach();
	if (runtime_parent_shared())
		runtime_parent_shared()->health.forked_points++;
	struct shared *shared = runtime_shared;
	if (!shared || shared->ignore_points || !name || kind < COUNTER_THROUGHPUT ||
	    kind > COUNTER_END)
		return NULL;
	while (atomic_flag_test_and_set(&lock))
		sched_yield();
	struct shared_point *point = find_point(shared, name, kind != COUNTER_THROUGHPUT);
	atomic_flag_clear(&lock);
	if (!point)
		return NULL;
	return kind == COUNTER_BEGIN ? &point->begins : &point->visits;
}

/* By Little's law, mean latency is this integral divided by the number of requests. The real time
 * since the last look passed in the state seen then. Delay is booked by a sample, which stands for
 * the state seen now. */
static void integrate_in_flight(struct shared *shared)
{
	static atomic_flag lock = ATOMIC_FLAG_INIT;
	static uint64_t last_ns, last_delay_ns;
	if (atomic_flag_test_and_set(&lock))
		return;
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), delay_ns = shared->ledger.total;
	for (uint32_t i = 0; i < shared->point_count && i < SHARED_POINTS; i++) {
		struct shared_point *point = &shared->points[i];
		if (!point->is_latency)
			continue;
		size_t ends = point->visits.count;
		int64_t in_flight = (int64_t)(point->begins.count - ends);
		point->in_flight_area += point->in_flight * (int64_t)(now_ns - last_ns) -
					 in_flight * (int64_t)(delay_ns - last_delay_ns);
		point->in_flight = in_flight;
	}
	last_ns = now_ns;
	last_delay_ns = delay_ns;
	atomic_flag_clear(&lock);
}

static void take_reading(struct shared *shared, struct reading *reading)
{
	reading->time_ns = clock_ns(CLOCK_MONOTONIC);
	reading->delay_ns = shared->ledger.total;
	reading->selected_ns = shared->selected_ns;
	for (uint32_t i = 0; i < shared->point_count && i < SHARED_POINTS; i++) {
		const struct shared_point *point = &shared->points[i];
		reading->points[i] = (struct point_reading){
			point->visits.count, point->begins.count, point->in_flight_area};
	}
}

void points_observe(struct shared *shared)
{
	if (shared->has_latency_points)
		integrate_in_flight(shared);
	struct trigger *trigger = &shared->trigger;
	uint32_t armed = TRIGGER_ARMED;
	if (trigger->state != armed ||
	    shared->points[trigger->point % SHARED_POINTS].visits.count < trigger->visits ||
	    !atomic_compare_exchange_strong(&trigger->state, &armed, TRIGGER_READING))
		return;
	take_reading(shared, &trigger->reading);
	trigger->state = TRIGGER_DONE;
	runtime_ring(shared);
}
