#include "record/sources/perf/wait_probe.h"

#include "core/base/self.h"

#define STACK_COPY_BYTES (128u << 10)

void wait_probe_notice(struct wait_probe *probe, struct wait_candidate candidate)
{
	uint32_t index = intmap_get(&probe->by_tid, candidate.tid);
	if (index == INTMAP_NONE) {
		intmap_put(&probe->by_tid, candidate.tid, (uint32_t)probe->candidates.count);
		ARRAY_PUSH(&probe->candidates, candidate);
	} else if (candidate.time_ns >= probe->candidates.items[index].time_ns) {
		probe->candidates.items[index] = candidate;
	}
}

static void look_at(struct thread_capture *capture, struct wait_candidate candidate,
		    struct event_sink sink)
{
	pid_t pid = (pid_t)candidate.pid, tid = (pid_t)candidate.tid;
	if (thread_capture_find_blocked(capture, pid, tid) != CAPTURE_BLOCKED)
		return;
	/* The time lies between two sightings of the same wait, and therefore within it. */
	struct event event = {EVENT_SAMPLE, candidate.pid, candidate.tid, self_now_ns()};
	event.sample = thread_capture_sample(capture, tid, STACK_COPY_BYTES);
	event.sample.state = SAMPLE_WAIT_BEGINS;
	if (thread_capture_still_blocked(capture, pid, tid))
		event_emit(sink, &event);
}

void wait_probe_look(struct wait_probe *probe, struct event_sink sink)
{
	for (size_t i = 0; i < probe->candidates.count; i++) {
		struct wait_candidate candidate = probe->candidates.items[i];
		intmap_remove(&probe->by_tid, candidate.tid);
		if (candidate.blocked)
			look_at(&probe->capture, candidate, sink);
	}
	probe->candidates.count = 0;
}

void wait_probe_release(struct wait_probe *probe)
{
	free(probe->candidates.items);
	intmap_release(&probe->by_tid);
	thread_capture_release(&probe->capture);
}
