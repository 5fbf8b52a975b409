#include "record/sources/perf/wait_probe.h"

#include "core/base/self.h"
#include "record/process/procfs.h"

#include <linux/perf_event.h>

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

/* /proc gives the names, innermost first and without the scheduler's own, but hides the addresses.
 */
static void add_kernel_chain(struct wait_probe *probe, pid_t pid, pid_t tid,
			     struct event_sample *sample)
{
	struct buffer text = {0};
	procfs_read(&text, "/proc/%d/task/%d/stack", pid, tid);
	probe->chain.count = 0;
	ARRAY_PUSH(&probe->chain, PERF_CONTEXT_KERNEL);
	for (struct span rest = buffer_span(&text); rest.len;) {
		/* [<0>] NAME+OFFSET/SIZE */
		struct span line = span_cut(&rest, '\n');
		span_cut_word(&line);
		struct span place = span_cut_word(&line);
		uint64_t start = kernel_functions_find(probe->kernel, span_cut(&place, '+')).start;
		/* It may be a namesake, and shorter. A return address is looked up one byte back.
		 */
		if (start)
			ARRAY_PUSH(&probe->chain, start + 1);
	}
	buffer_release(&text);
	sample->chain = probe->chain.items;
	sample->chain_length = probe->chain.count;
}

static void look_at(struct wait_probe *probe, struct wait_candidate candidate,
		    struct event_sink sink)
{
	struct thread_capture *capture = &probe->capture;
	pid_t pid = (pid_t)candidate.pid, tid = (pid_t)candidate.tid;
	if (thread_capture_find_blocked(capture, pid, tid) != CAPTURE_BLOCKED)
		return;
	/* The time lies between two sightings of the same wait, and therefore within it. */
	struct event event = {EVENT_SAMPLE, candidate.pid, candidate.tid, self_now_ns()};
	event.sample = thread_capture_sample(capture, tid, STACK_COPY_BYTES);
	event.sample.state = SAMPLE_WAIT_BEGINS;
	if (probe->kernel)
		add_kernel_chain(probe, pid, tid, &event.sample);
	if (thread_capture_still_blocked(capture, pid, tid))
		event_emit(sink, &event);
}

void wait_probe_look(struct wait_probe *probe, struct event_sink sink)
{
	for (size_t i = 0; i < probe->candidates.count; i++) {
		struct wait_candidate candidate = probe->candidates.items[i];
		intmap_remove(&probe->by_tid, candidate.tid);
		if (candidate.blocked)
			look_at(probe, candidate, sink);
	}
	probe->candidates.count = 0;
}

void wait_probe_release(struct wait_probe *probe)
{
	free(probe->candidates.items);
	free(probe->chain.items);
	intmap_release(&probe->by_tid);
	thread_capture_release(&probe->capture);
}
