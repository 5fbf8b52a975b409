/* With privilege a sample comes just before each switch off the processor. Without, it comes some
 * time into the wait, and a short wait is often over before anyone looks. Waits of one length are
 * equally likely to be seen, so the time of one that was not goes to the thread's next wait of
 * about that length that is. What finds no such wait is drawn without a stack. */
#include "record/model/waits.h"

#include "record/model/options.h"
#include "record/model/remedies.h"

#define SHORTEST_CLASS_BITS 14
/* A longer wait would have been seen, had it been like those that are. */
#define LONGEST_CLASS_TICKS 4
/* So much unseen time is more than chance. */
#define MAX_UNSEEN_NS 100000000u
#define NOTABLE_PERCENT 10
#define NOTABLE_UNSEEN_NS 50000000u

static void add_time(struct waits *waits, struct task *task, struct recording_sample sample)
{
	const struct recording_stack *stack = &waits->recording->stacks.items[sample.stack];
	if (stack->ready)
		waits->ready_ns += sample.weight;
	if (stack->blocked)
		*(stack->leaf == RECORDING_NONE ? &task->stackless_ns : &task->placed_ns) +=
			sample.weight;
	recording_add_sample(waits->recording, sample);
}

/* With RECORDING_NONE for the stack, the time has no frames. */
static void add_wait(struct waits *waits, struct task *task, struct recording_sample sample,
		     bool ready)
{
	struct recording *recording = waits->recording;
	if (!sample.weight)
		return;
	struct recording_stack stack =
		sample.stack != RECORDING_NONE
			? recording->stacks.items[sample.stack]
			: (struct recording_stack){tasks_thread(task, recording), RECORDING_NONE};
	if (sample.stack == RECORDING_NONE || stack.ready != ready || stack.blocked == ready) {
		stack.ready = ready;
		stack.blocked = !ready;
		sample.stack = recording_stack(recording, stack);
	}
	add_time(waits, task, sample);
}

/* Two classes for each doubling. NULL if the wait is too long to have one. */
static uint32_t *unseen_like(const struct waits *waits, struct task *task, uint64_t length_ns)
{
	unsigned frequency = waits->recording->frequency;
	if (!frequency || length_ns > LONGEST_CLASS_TICKS * (uint64_t)1000000000 / frequency)
		return NULL;
	if (!(length_ns >> SHORTEST_CLASS_BITS))
		return &task->unseen_ns[0];
	size_t top_bit = 63 - (size_t)__builtin_clzll(length_ns);
	size_t index = 1 + 2 * (top_bit - SHORTEST_CLASS_BITS) + (length_ns >> (top_bit - 1) & 1);
	return index < COUNT_OF(task->unseen_ns) ? &task->unseen_ns[index] : NULL;
}

static void count_blocked(struct waits *waits, struct task *task, struct recording_sample sample,
			  uint64_t whole_length_ns)
{
	uint32_t *unseen_ns = unseen_like(waits, task, whole_length_ns);
	if (unseen_ns) {
		sample.weight += *unseen_ns;
		*unseen_ns = 0;
	}
	if (unseen_ns && sample.stack == RECORDING_NONE && sample.weight < MAX_UNSEEN_NS)
		*unseen_ns = (uint32_t)sample.weight;
	else
		add_wait(waits, task, sample, false);
}

/* Without privilege there is no sample at the switch, and the nearest one stands in. */
static void count_ready(struct waits *waits, struct task *task, struct recording_sample sample)
{
	if (sample.stack == RECORDING_NONE)
		sample.stack = task->last_running_stack;
	if (sample.stack == RECORDING_NONE)
		task->unplaced_ready_ns += sample.weight;
	else
		add_wait(waits, task, sample, true);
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
	struct recording_sample sample = {from_ns, to_ns - from_ns, wait->stack};
	if (!wait->ready && wait->waker && wait->stack != RECORDING_NONE) {
		struct recording_stack woken = waits->recording->stacks.items[wait->stack];
		woken.waker = wait->waker;
		sample.stack = recording_stack(waits->recording, woken);
	}
	if (!wait->ready)
		count_blocked(waits, task, sample, wait->was_split ? UINT64_MAX : sample.weight);
	else if (waits->recording->options->wall)
		count_ready(waits, task, sample);
}

static void begin_wait(struct task *task, uint64_t time_ns)
{
	if (!task->wait.open)
		task->wait =
			(struct wait){.open = true, .since_ns = time_ns, .stack = RECORDING_NONE};
}

void waits_settle(struct waits *waits, struct task *task, uint64_t time_ns)
{
	waits_end(waits, task, time_ns);
	struct recording_sample rest = {time_ns, task->unplaced_ready_ns, RECORDING_NONE};
	add_wait(waits, task, rest, true);
	task->unplaced_ready_ns = rest.weight = 0;
	for (size_t i = 0; i < COUNT_OF(task->unseen_ns); i++) {
		rest.weight += task->unseen_ns[i];
		task->unseen_ns[i] = 0;
	}
	add_wait(waits, task, rest, false);

	/* In a share of the whole, idle threads would hide it. */
	if (task->stackless_ns < NOTABLE_UNSEEN_NS)
		return;
	double percent =
		100.0 * (double)task->stackless_ns / (double)(task->stackless_ns + task->placed_ns);
	if (percent > waits->most_unseen_percent)
		waits->most_unseen_percent = percent;
}

static void restart(struct waits *waits, struct task *task, uint64_t time_ns)
{
	waits_end(waits, task, time_ns);
	task->wait.open = true;
	if (time_ns > task->wait.since_ns)
		task->wait.since_ns = time_ns;
}

static void add_running(struct task *task, uint64_t time_ns)
{
	if (task->running_since_ns && time_ns > task->running_since_ns) {
		task->unclaimed_ns += (int64_t)(time_ns - task->running_since_ns);
		task->running_since_ns = time_ns;
	}
}

/* The clock that samples a thread runs some microseconds into each of its waits. So that they do
 * not count twice, samples may be ahead of the time between switches by one at most. */
static uint64_t claim_running(struct task *task, const struct event *event)
{
	uint64_t weight = event->sample.weight;
	if (!task->running_since_ns || event->sample.state != SAMPLE_RUNNING)
		return weight;
	add_running(task, event->time_ns);
	uint64_t ahead_ns = task->unclaimed_ns < 0 ? (uint64_t)-task->unclaimed_ns : 0;
	weight -= ahead_ns < weight ? ahead_ns : weight;
	task->unclaimed_ns -= (int64_t)weight;
	return weight;
}

void waits_switch(struct waits *waits, struct task *task, const struct event *event)
{
	const struct record_options *options = waits->recording->options;
	if (!event->change.out) {
		if (task->wait.has_switched)
			task->running_since_ns = event->time_ns;
		waits_end(waits, task, event->time_ns);
	} else if (event->change.woken) {
		/* --off-cpu has no other frame for it, and only some sources could leave it out. */
		if (task->wait.open && options->wall) {
			restart(waits, task, event->time_ns);
			task->wait.ready = true;
		}
	} else if (options->wall || options->off_cpu) {
		add_running(task, event->time_ns);
		task->running_since_ns = 0;
		begin_wait(task, event->time_ns);
		/* The thread's clock counts the copying of its stack before the switch. */
		if (!task->wait.has_switched)
			task->wait.since_ns = event->time_ns;
		task->wait.has_switched = true;
		task->wait.ready = event->change.preempted;
	}
}

void waits_wake(struct waits *waits, struct task *task, const struct event *event, uint32_t stack)
{
	task->wait.waker = 1 + stack;
	if (task->wait.has_switched)
		waits_switch(waits, task,
			     &(struct event){EVENT_SWITCH, .time_ns = event->time_ns,
					     .change = {.out = true, .woken = true}});
}

void waits_begin_at(struct waits *waits, struct task *task, const struct event *event,
		    uint32_t stack)
{
	if (task->wait.stack != RECORDING_NONE)
		waits_end(waits, task, event->time_ns);
	uint64_t so_far_ns = event->sample.weight;
	begin_wait(task, event->time_ns > so_far_ns ? event->time_ns - so_far_ns : 0);
	task->wait.stack = stack;
}

void waits_count(struct waits *waits, struct task *task, const struct event *event, uint32_t stack)
{
	const struct event_sample *sample = &event->sample;
	uint64_t weight = claim_running(task, event);
	if (weight || !sample->ready_ns)
		add_time(waits, task, (struct recording_sample){event->time_ns, weight, stack});
	if (sample->state != SAMPLE_RUNNING)
		return;
	task->last_running_stack = stack;
	add_wait(waits, task,
		 (struct recording_sample){event->time_ns,
					   sample->ready_ns + task->unplaced_ready_ns, stack},
		 true);
	task->unplaced_ready_ns = 0;
}

void waits_split(struct waits *waits, struct task *task, uint64_t time_ns)
{
	struct wait *wait = &task->wait;
	if (!wait->open || wait->since_ns >= time_ns || wait->stack == RECORDING_NONE)
		return;
	/* Only its end will tell whose doing it was. */
	if (waits->recording->options->wakers)
		return;
	wait->was_split = true;
	restart(waits, task, time_ns);
}

void waits_note(const struct waits *waits)
{
	struct recording *recording = waits->recording;
	uint64_t total_weight = recording->earlier.total_weight + recording->total_weight;
	if (!total_weight || !recording->live)
		return;
	double ready = 100.0 * (double)waits->ready_ns / (double)total_weight;
	if (ready >= NOTABLE_PERCENT)
		recording_note(
			recording,
			"For %.0f%% of the time, threads were ready to run but had no processor.",
			ready);
	if (waits->most_unseen_percent >= NOTABLE_PERCENT)
		remedy_note(recording, remedy_if_unprivileged(recording, REMEDY_ROOT),
			    "Up to %.0f%% of a thread's waiting stands under " FRAME_UNSEEN
			    ", as it ended too soon.",
			    waits->most_unseen_percent);
}
