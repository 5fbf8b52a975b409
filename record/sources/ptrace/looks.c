#include "record/sources/ptrace/looks.h"

#include "core/base/self.h"

#include <errno.h>

/* A thread that has not run at so many looks is idle. Each tick looks at a few of those in turn, so
 * that thousands of them do not slow the sampling of the rest. */
#define IDLE_AFTER_LOOKS 16
#define IDLE_LOOKS_PER_TICK 24
#define TIME_SLICE_NS 2000000u
#define YOUNG_NS 20000000u
#define MAX_WAITING_STACK_BYTES (1u << 20)
/* How often a blocked thread is stopped, where there is no other way to its stack. */
#define BLIND_WAIT_INTERVAL_NS 20000000u
#define SHORTEST_LARGE_CALL_NS 20000u
#define AVERAGED_STOPS 128
#define MAX_CLOSED 64

struct subject {
	struct account account;
	struct thread_clock clock; /* as it was last read */
	uint64_t looked_ns;
	uint64_t cut_short_at_ns; /* on its own clock */
	unsigned quiet_looks;
	bool held;
	bool must_look; /* its state was not settled at the last look */
	/* It was born during the recording and has not been stopped, so its process pays for it. */
	bool is_newcomer;

	/* A wait has been reported, and is known to have lasted until `looked_ns`. */
	bool waiting;
	uint64_t blind_look_ns;
};

static void emit(struct looks *looks, const struct watched_thread *thread, struct event event)
{
	event.pid = (uint32_t)thread->process->pid;
	event.tid = (uint32_t)thread->tid;
	source_enqueue(looks->queue, &event);
}

static void emit_unplaced(struct looks *looks, struct watched_thread *thread, uint64_t now_ns,
			  bool at_end)
{
	struct account *account = &((struct subject *)thread->user)->account;
	struct event event = {EVENT_SAMPLE, .time_ns = now_ns, .sample.state = SAMPLE_BLOCKED};
	if (looks->wants_waits && (event.sample.weight = account_take_unplaced(account, at_end)))
		emit(looks, thread, event);
	event.sample = (struct event_sample){account->ready_ns, SAMPLE_READY};
	if (at_end && looks->wants_waits && looks->wants_running && account->ready_ns)
		emit(looks, thread, event);
}

/* Also true of a thread on its way out, so it is for the process to confirm. */
static void notice_refusal(struct looks *looks, struct watched_process *process)
{
	struct pid_list *closed = &looks->findings.closed;
	if (process->is_closed || !procfs_is_closed(process->pid))
		return;
	process->is_closed = true;
	if (closed->count < MAX_CLOSED)
		ARRAY_PUSH(closed, process->pid);
}

static size_t stack_bytes(struct looks *looks, struct watched_thread *thread, uint64_t now_ns,
			  uint64_t *sp)
{
	const struct arch *arch = arch_native();
	const struct registers *registers = &looks->capture.registers;
	bool known = arch && registers_has(registers, arch->pc);
	*sp = known ? registers->value[arch->sp] : 0;
	return watch_mappings(&looks->watch, thread->process,
			      known ? registers->value[arch->pc] : 0, *sp, now_ns);
}

/* Takes a new reading. Returns whether the thread has run since the last. */
static bool advance(struct watched_thread *thread, struct thread_clock clock)
{
	struct subject *subject = thread->user;
	bool ran = clock.slices != subject->clock.slices ||
		   clock.running_ns != subject->clock.running_ns;
	if (!subject->is_newcomer)
		thread->process->newcomers.debt_ns -=
			(int64_t)gain(subject->clock.running_ns, clock.running_ns);
	subject->clock = clock;
	return ran;
}

/* Waits */

/* A thread that has been woken looks blocked until it has a processor. Its clock then tells. */
static void end_wait(struct looks *looks, struct watched_thread *thread, uint64_t ready_ns)
{
	struct subject *subject = thread->user;
	struct account *account = &subject->account;
	if (!subject->waiting)
		return;
	subject->waiting = false;
	ready_ns = least(ready_ns, gain(account->settled_ns, subject->looked_ns));
	if (ready_ns)
		emit(looks, thread,
		     (struct event){EVENT_SWITCH, .time_ns = subject->looked_ns - ready_ns,
				    .change = {.out = true, .woken = true}});
	emit(looks, thread, (struct event){EVENT_SWITCH, .time_ns = subject->looked_ns});
	account->settled_ns = subject->looked_ns;
	account->settled.ready_ns += ready_ns;
}

/* False if the thread is not blocked. Its stack stays as it is until it has a processor again. */
static bool sample_wait(struct looks *looks, struct watched_thread *thread, uint64_t now_ns,
			uint64_t gap_ns)
{
	struct subject *subject = thread->user;
	enum thread_capture_state state =
		thread_capture_find_blocked(&looks->capture, thread->process->pid, thread->tid);
	if (state == CAPTURE_DENIED)
		notice_refusal(looks, thread->process);
	if (state != CAPTURE_BLOCKED)
		return false;
	uint64_t sp;
	size_t size = least(stack_bytes(looks, thread, now_ns, &sp), MAX_WAITING_STACK_BYTES);
	struct event event = {EVENT_SAMPLE, .time_ns = now_ns,
			      .sample = thread_capture_sample(&looks->capture, thread->tid, size)};
	struct thread_clock clock = subject->clock;
	struct thread_status status;
	if (!watch_clock(&looks->watch, thread, &clock) || clock.slices != subject->clock.slices ||
	    !watch_status(&looks->watch, thread, now_ns, &clock, &status))
		return false;
	watch_mappings(&looks->watch, thread->process, 0, 0, now_ns);
	advance(thread, clock);

	if (looks->watch.has_clocks) {
		event.sample.state = SAMPLE_WAIT_BEGINS;
		event.sample.weight = account_wait(&subject->account, clock, now_ns, gap_ns,
						   !looks->wants_running);
		emit_unplaced(looks, thread, now_ns, false);
		subject->waiting = true;
	} else {
		event.sample.state = SAMPLE_BLOCKED;
		event.sample.weight = gap_ns;
	}
	emit(looks, thread, event);
	return true;
}

/* Stops */

/* What the process has used and its older threads have not, threads too short to be seen included.
 */
static struct ledger *ledger_of_newcomers(struct watched_process *process)
{
	uint64_t clock_ns = watch_process_clock(process);
	if (clock_ns) {
		process->newcomers.debt_ns += (int64_t)gain(process->clock_ns, clock_ns);
		process->clock_ns = clock_ns;
	}
	return &process->newcomers;
}

static struct stop_weights weigh_stop(struct looks *looks, const struct pending_stop *stop,
				      struct thread_clock clock, uint64_t now_ns)
{
	struct subject *subject = stop->thread->user;
	if (stop->is_blocked)
		return (struct stop_weights){.blocked_ns = stop->sighting.gap_ns};
	if (!looks->watch.has_clocks)
		return (struct stop_weights){stop->sighting.gap_ns + stop->sighting.skipped_ns};
	advance(stop->thread, clock);
	if (!looks->wants_running)
		return (struct stop_weights){
			.blocked_ns = account_waking(&subject->account, &stop->sighting, clock,
						     now_ns, stop->hold.call != CALL_NONE)};
	struct ledger *payer =
		subject->is_newcomer ? ledger_of_newcomers(stop->thread->process) : NULL;
	subject->is_newcomer = false;
	return account_stop(&subject->account, &stop->sighting, clock, now_ns,
			    stop->hold.call != CALL_NONE, payer);
}

static void sample_stopped(struct looks *looks, const struct pending_stop *stop)
{
	struct watched_thread *thread = stop->thread;
	struct subject *subject = thread->user;
	uint64_t now_ns = self_now_ns(), sp;
	struct thread_clock clock = {0};
	struct thread_status status;
	if (stop->hold.tid != thread->tid || !watch_clock(&looks->watch, thread, &clock) ||
	    !watch_status(&looks->watch, thread, now_ns, &clock, &status))
		return;
	struct stop_weights weights = weigh_stop(looks, stop, clock, now_ns);
	if (!looks->wants_waits)
		weights.ready_ns = weights.blocked_ns = 0;
	if (!weights.running_ns && !weights.ready_ns && !weights.blocked_ns)
		return;
	looks->findings.sampled_cpu_ns += weights.running_ns;

	if (!tracer_registers(&stop->hold, &looks->capture.registers) && errno != ESRCH)
		looks->findings.saw_foreign_code = true;
	size_t size = stack_bytes(looks, thread, now_ns, &sp);
	/* A thread's own data lies above its stack, and whatever follows is another's. */
	uint64_t to_own_data = tracer_thread_pointer(&stop->hold) - sp;
	struct event event = {EVENT_SAMPLE, .time_ns = now_ns,
			      .sample = thread_capture_sample(&looks->capture, thread->tid,
							      least(size, to_own_data))};
	struct stopped_thread stopped = {thread->tid, sp, sp + to_own_data,
					 looks->capture.registers.value[arch_native()->fp]};
	switched_stacks_add(&looks->switched, &thread->process->map, stopped, &event.sample);
	looks->usual_stack_bytes = (looks->usual_stack_bytes * (AVERAGED_STOPS - 1) +
				    event.sample.stack.len + event.sample.piece_bytes.len) /
				   AVERAGED_STOPS;
	if (weights.running_ns || weights.ready_ns) {
		event.sample.weight = weights.running_ns;
		event.sample.ready_ns = weights.ready_ns;
		emit(looks, thread, event);
	}
	/* To stop it again and again would keep its timeout from ever running out. */
	subject->waiting = stop->is_blocked && stop->hold.call == CALL_RESTARTED;
	event.sample.state = subject->waiting ? SAMPLE_WAIT_BEGINS : SAMPLE_BLOCKED;
	event.sample.ready_ns = 0;
	if ((event.sample.weight = weights.blocked_ns))
		emit(looks, thread, event);
}

/* True when the thread is free again. */
static bool serve_stop(struct looks *looks, struct pending_stop *stop)
{
	enum hold_state state = tracer_poll(&stop->hold);
	if (state != HOLD_STOPPED)
		return state == HOLD_GONE;
	sample_stopped(looks, stop);
	/* It may not have got out of the call since the last stop. */
	struct subject *subject = stop->thread->user;
	if (stop->hold.call == CALL_CUT_SHORT) {
		uint64_t running_ns = subject->clock.running_ns;
		looks->findings.short_calls +=
			!running_ns ||
			running_ns > subject->cut_short_at_ns + SHORTEST_LARGE_CALL_NS;
		subject->cut_short_at_ns = running_ns;
	}
	return tracer_release(&stop->hold);
}

void looks_serve_stops(struct looks *looks)
{
	for (size_t i = looks->pending.count; i-- > 0;) {
		struct pending_stop stop = looks->pending.items[i];
		bool is_free = serve_stop(looks, &stop);
		looks->findings.unprivileged_execs +=
			is_free && stop.hold.exec == EXEC_BEYOND_REPAIR;
		((struct subject *)stop.thread->user)->held = !is_free;
		pthread_mutex_lock(&looks->lock);
		looks->pending.items[i] =
			is_free ? looks->pending.items[--looks->pending.count] : stop;
		pthread_mutex_unlock(&looks->lock);
	}
}

void looks_collect_the_dead(struct looks *looks)
{
	pthread_mutex_lock(&looks->lock);
	for (size_t i = 0; i < looks->pending.count; i++)
		tracer_collect_if_dead(&looks->pending.items[i].hold);
	pthread_mutex_unlock(&looks->lock);
}

static void ask_to_stop(struct looks *looks, struct watched_thread *thread,
			struct sighting sighting, bool is_blocked)
{
	pid_t pid = thread->process->pid;
	struct pending_stop stop = {
		{pid, thread->tid, pid == looks->our_child}, thread, sighting, is_blocked};
	int failure = tracer_hold(&stop.hold);
	if (failure == EPERM)
		notice_refusal(looks, thread->process);
	if (failure)
		return;
	((struct subject *)thread->user)->held = true;
	pthread_mutex_lock(&looks->lock);
	ARRAY_PUSH(&looks->pending, stop);
	pthread_mutex_unlock(&looks->lock);
}

/* On a crowded machine each stop sends the thread to the back of the queue. It is then left to run
 * for a time slice, unless it is so young that it might be gone by then. */
static bool is_starved(const struct account *account, struct thread_clock clock)
{
	return clock.running_ns > YOUNG_NS && account->settled_at_stop &&
	       clock.sleeps == account->settled.sleeps &&
	       gain(account->settled.ready_ns, clock.ready_ns) > account->interval_ns &&
	       gain(account->settled.running_ns, clock.running_ns) < TIME_SLICE_NS;
}

/* /proc no longer tells where a thread waits once it has been woken, and on a busy machine that is
 * most of a short wait. A stop does. It is not worth any harm. */
static bool is_worth_finding(const struct looks *looks, const struct sighting *sighting)
{
	return looks->watch.has_clocks && call_repair_works && !looks->findings.short_calls &&
	       account_may_be_waking(sighting);
}

static void consider_stop(struct looks *looks, struct watched_thread *thread,
			  struct sighting sighting)
{
	struct subject *subject = thread->user;
	struct thread_status status;
	sighting.clock = subject->clock;
	if (!watch_status(&looks->watch, thread, sighting.time_ns, &sighting.clock, &status)) {
		thread->gone = true;
		return;
	}
	bool is_running = status.state == 'R', is_blocked = strchr("SDI", status.state);
	if (is_running) {
		end_wait(looks, thread, 0);
		watch_clock(&looks->watch, thread, &sighting.clock);
	}
	advance(thread, sighting.clock);
	uint64_t blind_gap_ns = gain(subject->blind_look_ns, sighting.time_ns);
	bool is_blind = false;
	if (looks->wants_waits && !looks->watch.has_calls &&
	    blind_gap_ns >= BLIND_WAIT_INTERVAL_NS) {
		subject->blind_look_ns = sighting.time_ns;
		is_blind = is_blocked && !subject->waiting;
	}
	if (is_blind)
		sighting.gap_ns = blind_gap_ns;
	else if (!is_running || !(looks->wants_running || is_worth_finding(looks, &sighting)))
		return;
	if (status.is_traced || watch_awaits_debugger(thread->process, sighting.time_ns)) {
		looks->findings.met_debugger |= looks->wants_running || is_blind;
		return;
	}
	if (!is_starved(&subject->account, sighting.clock))
		ask_to_stop(looks, thread, sighting, is_blind);
}

/* Ticks */

/* Time before the recording is nobody's. A thread that was born during it owes all its time. */
static struct subject *meet(struct looks *looks, struct watched_thread *thread, uint64_t now_ns)
{
	struct subject *subject = thread->user = mem_zalloc(1, sizeof *subject);
	struct watched_process *process = thread->process;
	subject->must_look = true;
	subject->is_newcomer = thread->found_after_ns >= looks->start_ns;
	subject->looked_ns = subject->is_newcomer ? thread->found_after_ns
			     : looks->wants_waits ? looks->start_ns
						  : now_ns - looks->interval_ns;
	subject->quiet_looks = subject->is_newcomer ? 0 : IDLE_AFTER_LOOKS - 1;
	subject->blind_look_ns = subject->looked_ns;
	struct thread_status status;
	if (!subject->is_newcomer && watch_clock(&looks->watch, thread, &subject->clock))
		watch_status(&looks->watch, thread, now_ns, &subject->clock, &status);
	if (!process->is_newborn && !process->clock_ns)
		ledger_of_newcomers(process)->debt_ns = 0;
	subject->account = (struct account){looks->interval_ns, subject->looked_ns, subject->clock};
	return subject;
}

static void look_at(struct looks *looks, struct watched_thread *thread)
{
	uint64_t now_ns = self_now_ns();
	struct subject *subject = thread->user ? thread->user : meet(looks, thread, now_ns);
	struct sighting sighting = {now_ns, gain(subject->looked_ns, now_ns), 0, subject->clock};
	if (subject->held) {
		for (size_t i = 0; i < looks->pending.count; i++)
			if (looks->pending.items[i].thread == thread)
				looks->pending.items[i].sighting.skipped_ns += sighting.gap_ns;
		subject->looked_ns = now_ns;
		return;
	}
	struct thread_clock clock = subject->clock;
	thread->gone = !watch_clock(&looks->watch, thread, &clock);
	if (thread->gone)
		return;
	bool ran = advance(thread, clock);
	if (ran)
		end_wait(looks, thread,
			 gain(sighting.before.ready_ns + sighting.gap_ns, clock.ready_ns));
	subject->quiet_looks = ran ? 0 : subject->quiet_looks + 1;
	if (ran || subject->must_look || !looks->watch.has_clocks) {
		bool can_see_waits = looks->wants_waits && looks->watch.has_calls;
		bool is_waiting =
			can_see_waits && sample_wait(looks, thread, now_ns, sighting.gap_ns);
		/* Without running again, it may yet be found to have blocked. */
		subject->must_look = can_see_waits && !is_waiting && ran;
		if (!is_waiting)
			consider_stop(looks, thread, sighting);
	}
	if (subject->held && !looks->watch.has_clocks)
		subject->quiet_looks = 0;
	subject->looked_ns = now_ns;
}

static void take_leave(struct looks *looks, struct watched_thread *thread, uint64_t now_ns)
{
	if (!thread->user)
		return;
	end_wait(looks, thread, 0);
	emit_unplaced(looks, thread, now_ns, true);
}

/* While all threads are idle, any CPU time means that one has woken, and there is no busy one that
 * would suffer from a look at them all. */
static size_t idle_looks_due(struct looks *looks, bool all_are_idle)
{
	uint64_t before_ns = looks->idle_clock_ns;
	looks->idle_clock_ns =
		all_are_idle ? watch_crowds_clock(&looks->watch, IDLE_LOOKS_PER_TICK) : 0;
	return before_ns && looks->idle_clock_ns > before_ns ? SIZE_MAX : IDLE_LOOKS_PER_TICK;
}

void looks_tick(struct looks *looks, uint64_t now_ns)
{
	struct watch *watch = &looks->watch;
	size_t count = watch->threads.count, first = looks->next_idle, looked = 0, idle_looks = 0;
	size_t due = IDLE_LOOKS_PER_TICK;
	/* The busy go first, and the newest among them, which may not live long. */
	for (size_t step = 0; step < 2 * count && idle_looks < due; step++) {
		if (step == count)
			due = idle_looks_due(looks, !looked);
		bool wants_idle = step >= count;
		size_t at = wants_idle ? (first + step) % count : count - 1 - step;
		struct watched_thread *thread = watch->threads.items[at];
		const struct subject *subject = thread->user;
		bool is_idle = subject && subject->quiet_looks >= IDLE_AFTER_LOOKS;
		if (is_idle != wants_idle || thread->gone)
			continue;
		look_at(looks, thread);
		if (thread->gone)
			take_leave(looks, thread, now_ns);
		if (is_idle) {
			idle_looks++;
			looks->next_idle = at + 1;
		}
		/* A thread that has stopped must not wait for a long round to end. */
		if (++looked % 8 == 0)
			looks_serve_stops(looks);
	}
	watch_forget(watch, self_now_ns());
}

bool looks_dismiss(struct looks *looks, pid_t pid)
{
	for (size_t i = 0; i < looks->pending.count; i++)
		if (looks->pending.items[i].thread->process->pid == pid)
			return false;
	watch_remove(&looks->watch, pid);
	return true;
}

void looks_finish(struct looks *looks, uint64_t end_ns)
{
	for (size_t i = 0; i < looks->watch.threads.count; i++)
		if (looks->watch.threads.items[i]->user)
			emit_unplaced(looks, looks->watch.threads.items[i], end_ns, true);
}

void looks_release(struct looks *looks)
{
	watch_release(&looks->watch);
	thread_capture_release(&looks->capture);
	switched_stacks_release(&looks->switched);
	free(looks->pending.items);
	free(looks->findings.closed.items);
	pthread_mutex_destroy(&looks->lock);
}
