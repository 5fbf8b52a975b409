/* With privilege a sample comes just before each switch off the processor. Without, it comes some
 * time into the wait, and a short wait is over before anyone looks. The time of such waits goes to
 * the thread's next wait that is seen, which makes that one a sample of them all. */
#include "record/model/waits.h"

#include "record/model/options.h"

/* A share of the time that is worth a note. */
#define NOTABLE_PERCENT 10

static void add_time(struct waits *waits, uint64_t time_ns, uint64_t length_ns, uint32_t stack)
{
	if (length_ns)
		recording_add_sample(waits->recording,
				     (struct recording_sample){time_ns, length_ns, stack});
}

/* A thread that is ready but has no processor is not blocked: on a quiet machine it would run. */
static void count_preemption(struct waits *waits, struct task *task, uint64_t since_ns,
			     uint64_t length_ns)
{
	struct recording *recording = waits->recording;
	uint32_t stack = task->last_running_stack;
	if (task->wait.stack != RECORDING_NONE) {
		struct recording_stack running = recording->stacks.items[task->wait.stack];
		running.blocked = false;
		stack = recording_stack(recording, running);
	}
	waits->ready_ns += length_ns;
	if (stack == RECORDING_NONE)
		task->unplaced_ready_ns += length_ns;
	else
		add_time(waits, since_ns, length_ns, stack);
}

void waits_end(struct waits *waits, struct task *task, uint64_t time_ns)
{
	struct wait *wait = &task->wait;
	if (!wait->open)
		return;
	wait->open = false;
	uint64_t from_ns = wait->since_ns > waits->start_ns ? wait->since_ns : waits->start_ns;
	uint64_t to_ns = time_ns < waits->end_ns ? time_ns : waits->end_ns;
	if (to_ns <= from_ns)
		return;
	uint64_t length_ns = to_ns - from_ns;
	if (wait->preempted) {
		if (waits->recording->options->wall)
			count_preemption(waits, task, from_ns, length_ns);
	} else if (wait->stack == RECORDING_NONE) {
		task->unplaced_wait_ns += length_ns;
		waits->unplaced_ns += length_ns;
	} else {
		add_time(waits, from_ns, length_ns + task->unplaced_wait_ns, wait->stack);
		task->unplaced_wait_ns = 0;
	}
}

static void begin_wait(struct task *task, uint64_t time_ns)
{
	if (!task->wait.open)
		task->wait = (struct wait){true, false, time_ns, RECORDING_NONE};
}

static void add_time_without_frames(struct waits *waits, struct task *task, uint64_t time_ns,
				    uint64_t length_ns, bool blocked)
{
	if (!length_ns)
		return;
	struct recording_stack stack = {.thread = tasks_thread(task, waits->recording),
					.leaf = RECORDING_NONE,
					.blocked = blocked};
	add_time(waits, time_ns, length_ns, recording_stack(waits->recording, stack));
}

void waits_settle(struct waits *waits, struct task *task, uint64_t time_ns)
{
	waits_end(waits, task, time_ns);
	add_time_without_frames(waits, task, time_ns, task->unplaced_wait_ns, true);
	add_time_without_frames(waits, task, time_ns, task->unplaced_ready_ns, false);
	task->unplaced_wait_ns = task->unplaced_ready_ns = 0;
}

void waits_switch(struct waits *waits, struct task *task, const struct event *event)
{
	const struct record_options *options = waits->recording->options;
	if (!event->change.out) {
		waits_end(waits, task, event->time_ns);
	} else if (options->wall || options->off_cpu) {
		begin_wait(task, event->time_ns);
		/* Copying the stack before the switch takes time, which the thread's clock counts.
		 */
		if (!task->wait.has_switched)
			task->wait.since_ns = event->time_ns;
		task->wait.has_switched = true;
		task->wait.preempted = event->change.preempted;
	}
}

void waits_begin_at(struct waits *waits, struct task *task, uint64_t time_ns, uint32_t stack)
{
	if (task->wait.stack != RECORDING_NONE)
		waits_end(waits, task, time_ns);
	begin_wait(task, time_ns);
	task->wait.stack = stack;
}

void waits_split(struct waits *waits, struct task *task, uint64_t time_ns)
{
	struct wait *wait = &task->wait;
	if (!wait->open || wait->since_ns >= time_ns || wait->stack == RECORDING_NONE)
		return;
	waits_end(waits, task, time_ns);
	wait->open = true;
	wait->since_ns = time_ns;
}

void waits_note(const struct waits *waits)
{
	struct recording *recording = waits->recording;
	uint64_t total_weight = recording->earlier.total_weight + recording->total_weight;
	if (!total_weight)
		return;

	double ready = 100.0 * (double)waits->ready_ns / (double)total_weight;
	if (ready >= NOTABLE_PERCENT)
		recording_note(recording,
			       "For %.0f%% of the time, threads were ready to run but had no "
			       "processor. That counts as running.",
			       ready);
	double unplaced = 100.0 * (double)waits->unplaced_ns / (double)total_weight;
	if (unplaced >= NOTABLE_PERCENT)
		recording_note(recording,
			       "%.0f%% of the time was in waits that ended before their stack was "
			       "read, and counts towards the thread's next wait. %s",
			       unplaced,
			       recording->lost_count || recording->earlier.lost_count
				       ? "Their samples were lost."
				       : "With --root every wait has its own stack.");
}
