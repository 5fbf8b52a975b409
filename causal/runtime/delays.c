/* Carries out what the ledger says: pauses, and the bookkeeping around waits. */
#include "causal/runtime/runtime.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define SHORTEST_PAUSE_NS 20000u
#define LONGEST_SLEEP_NS 5000000u /* then look again: the debt may have been forgiven */
#define MOST_OVERSLEEP_NS 100000u
#define SHORTEST_SLEEP_NS 3000u /* a call that returns sooner did not sleep */

/* It sleeps and does not spin, which would take a processor from
 * the thread that is meant to get ahead. */
static void sleep_about(uint64_t wanted_ns)
{
	uint64_t usual_ns = this_thread.oversleep_ns;
	uint64_t asked_ns = wanted_ns > usual_ns ? wanted_ns - usual_ns : 1;
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	struct timespec length = {0, (long)asked_ns};
	real_call(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, (long)&length, 0, 0, 0);
	uint64_t slept_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;
	if (slept_ns >= asked_ns && slept_ns - asked_ns < MOST_OVERSLEEP_NS)
		this_thread.oversleep_ns = (7 * usual_ns + slept_ns - asked_ns) / 8;
	thread_note_sleep(slept_ns);
}

void delays_discount(struct shared *shared, uint64_t spent_ns)
{
	ledger_save(&shared->ledger, &this_thread.account, spent_ns);
}

void delays_pay(struct shared *shared)
{
	uint64_t debt_ns = ledger_debt(&shared->ledger, &this_thread.account);
	if (debt_ns < SHORTEST_PAUSE_NS)
		return;
	uint64_t paid_until_ns = clock_ns(CLOCK_MONOTONIC);
	uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	int slack_ns = prctl(PR_GET_TIMERSLACK, 0L, 0L, 0L, 0L);
	prctl(PR_SET_TIMERSLACK, 1L, 0L, 0L, 0L);
	do {
		sleep_about(debt_ns < LONGEST_SLEEP_NS ? debt_ns : LONGEST_SLEEP_NS);
		uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
		ledger_pay(&this_thread.account, now_ns - paid_until_ns);
		paid_until_ns = now_ns;
		debt_ns = ledger_debt(&shared->ledger, &this_thread.account);
	} while (debt_ns >= SHORTEST_PAUSE_NS && runtime_still_wanted(shared));
	prctl(PR_SET_TIMERSLACK, (long)slack_ns, 0L, 0L, 0L);
	this_thread.cpu_mark_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	ledger_pay(&this_thread.account, clock_ns(CLOCK_MONOTONIC) - paid_until_ns);
}

void delays_catch_up(void)
{
	struct shared *shared = runtime_enter();
	if (!shared)
		return;
	int saved_errno = errno;
	points_observe(shared);
	delays_pay(shared);
	errno = saved_errno;
	runtime_leave();
}

struct wait delays_begin_wait(void)
{
	struct shared *shared = runtime_enter();
	if (!shared)
		return (struct wait){0};
	points_observe(shared);
	struct wait wait = {clock_ns(CLOCK_MONOTONIC),
			    ledger_begin_wait(&shared->ledger, &this_thread.account)};
	runtime_leave();
	return wait;
}

void delays_end_wait(const struct wait *wait, enum wait_end end)
{
	struct shared *shared = wait->start_ns ? runtime_enter() : NULL;
	if (!shared)
		return;
	int saved_errno = errno;
	uint64_t blocked_ns = clock_ns(CLOCK_MONOTONIC) - wait->start_ns;
	if (end == WAIT_WOKEN)
		ledger_woken(&shared->ledger, &this_thread.account, wait->mark, blocked_ns);
	if (blocked_ns >= SHORTEST_SLEEP_NS) {
		thread_note_sleep(blocked_ns);
		if (end == WAIT_WOKEN)
			shared->health.wakes++;
		else if (end == WAIT_OUTSIDE)
			shared->health.outside_wakes++;
	}
	delays_pay(shared);
	errno = saved_errno;
	runtime_leave();
}

/* coz's hooks for a program's own kinds of waiting. */

static _Thread_local struct wait custom_wait;

EXPORT void _coz_add_delays(void)
{
	delays_catch_up();
}

EXPORT void _coz_pre_block(void)
{
	custom_wait = delays_begin_wait();
}

EXPORT void _coz_post_block(int woken_by_thread)
{
	delays_end_wait(&custom_wait, woken_by_thread ? WAIT_WOKEN : WAIT_EXPIRED);
	custom_wait.start_ns = 0;
}
