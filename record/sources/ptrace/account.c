#include "record/sources/ptrace/account.h"

/* A debt is spread over about this many samples, and changes none by more than this factor. */
#define SPREAD 16
#define MAX_FACTOR 4
/* No sample speaks for more, unless ticks are further apart. The recorder was not looking. */
#define MAX_WEIGHT_NS 200000000u

static double part(uint64_t some, uint64_t rest)
{
	return some ? (double)some / ((double)some + (double)rest) : 0;
}

static uint64_t scaled(uint64_t length_ns, double factor)
{
	return (uint64_t)((double)length_ns * factor);
}

static int64_t max_debt_ns(const struct account *account)
{
	return (int64_t)account->interval_ns * SPREAD * MAX_FACTOR;
}

static uint64_t plausible(const struct account *account, uint64_t weight_ns)
{
	return least(weight_ns, MAX_WEIGHT_NS + 2 * account->interval_ns);
}

static uint64_t pay(const struct account *account, struct ledger *ledger, uint64_t estimate_ns)
{
	uint64_t spread_ns = SPREAD * account->interval_ns;
	double factor = 1 + (double)(ledger->debt_ns - (int64_t)estimate_ns) /
				    (double)(estimate_ns > spread_ns ? estimate_ns : spread_ns);
	if (factor > MAX_FACTOR)
		factor = MAX_FACTOR;
	if (factor < 1.0 / MAX_FACTOR)
		factor = 1.0 / MAX_FACTOR;
	uint64_t weight_ns = plausible(account, scaled(estimate_ns, factor));
	ledger->debt_ns -= (int64_t)weight_ns;
	if (ledger->debt_ns < -max_debt_ns(account))
		ledger->debt_ns = -max_debt_ns(account);
	return weight_ns;
}

static struct thread_clock between(struct thread_clock from, struct thread_clock to)
{
	return (struct thread_clock){gain(from.running_ns, to.running_ns),
				     gain(from.ready_ns, to.ready_ns), gain(from.slices, to.slices),
				     gain(from.sleeps, to.sleeps),
				     gain(from.preemptions, to.preemptions)};
}

static uint64_t off_both_clocks(struct thread_clock gained, uint64_t length_ns)
{
	return gain(gained.running_ns + gained.ready_ns, length_ns);
}

/* A thread that had no processor at the look counts only if it was we who took it away. That is
 * likely as far as it usually has one. In a system call it may also have just been woken. */
static double chance_of_displacement(const struct sighting *sighting, struct thread_clock lately,
				     bool in_call)
{
	struct thread_clock gap = between(sighting->before, sighting->clock);
	return part(lately.running_ns, lately.ready_ns) *
	       (in_call ? part(gap.preemptions, gap.sleeps) : 1);
}

struct stop_weights account_stop(struct account *account, const struct sighting *sighting,
				 struct thread_clock clock, uint64_t now_ns, bool in_call,
				 struct ledger *payer)
{
	struct thread_clock gained = between(account->settled, clock);
	struct thread_clock held = between(sighting->clock, clock);
	uint64_t rest_ns = off_both_clocks(gained, gain(account->settled_ns, now_ns));
	bool is_steady = account->settled_at_stop && gained.sleeps <= 1;
	account->settled = clock;
	account->settled_ns = now_ns;
	account->settled_at_stop = true;
	if (is_steady)
		return (struct stop_weights){plausible(account, gained.running_ns),
					     plausible(account, gained.ready_ns + rest_ns), 0};

	/* An uninterruptible call puts the stop off, and all that time is the call's. */
	uint64_t hold_ns = gain(sighting->time_ns, now_ns);
	uint64_t idle_ns = least(off_both_clocks(held, hold_ns), rest_ns);
	uint64_t busy_ns = gain(idle_ns + held.ready_ns, hold_ns);
	bool call_slept = held.sleeps > 1;
	account->blocked.debt_ns += (int64_t)(call_slept ? rest_ns : rest_ns - idle_ns);
	account->ready_ns += gained.ready_ns + (call_slept ? 0 : idle_ns);

	/* It has left a processor more often than it has come to one, so it began on one. */
	bool was_running = held.sleeps + held.preemptions > held.slices;
	uint64_t estimate_ns =
		scaled(least(sighting->gap_ns, gained.running_ns + account->interval_ns),
		       was_running ? 1 : chance_of_displacement(sighting, gained, in_call)) +
		scaled(sighting->skipped_ns, part(busy_ns, gain(busy_ns, hold_ns)));
	if (!payer) {
		payer = &account->running;
		payer->debt_ns += (int64_t)gained.running_ns;
	}
	struct stop_weights weights = {pay(account, payer, estimate_ns), 0, 0};
	if (payer->debt_ns > max_debt_ns(account))
		payer->debt_ns = max_debt_ns(account);
	if (call_slept)
		weights.blocked_ns =
			pay(account, &account->blocked,
			    scaled(sighting->skipped_ns, part(idle_ns, gain(idle_ns, hold_ns))));
	if (!was_running || sighting->skipped_ns) {
		weights.ready_ns = plausible(account, account->ready_ns);
		account->ready_ns -= weights.ready_ns;
	}
	return weights;
}

/* Returns the time that it was blocked since it last stood still. */
static uint64_t settle_wait(struct account *account, struct thread_clock clock, uint64_t now_ns,
			    bool waking_is_waiting)
{
	struct thread_clock gained = between(account->settled, clock);
	uint64_t blocked_ns = off_both_clocks(gained, gain(account->settled_ns, now_ns));
	if (waking_is_waiting)
		blocked_ns += scaled(gained.ready_ns, part(gained.sleeps, gained.preemptions));
	account->settled = clock;
	account->settled_ns = now_ns;
	account->settled_at_stop = false;
	account->running.debt_ns += (int64_t)gained.running_ns;
	account->ready_ns += gained.ready_ns;
	account->blocked.debt_ns += (int64_t)blocked_ns;
	return blocked_ns;
}

uint64_t account_wait(struct account *account, struct thread_clock clock, uint64_t now_ns,
		      uint64_t gap_ns, bool waking_is_waiting)
{
	bool has_run = clock.slices != account->settled.slices;
	uint64_t blocked_ns = settle_wait(account, clock, now_ns, waking_is_waiting);
	if (!has_run) {
		account->blocked.debt_ns -= (int64_t)blocked_ns;
		return blocked_ns;
	}
	return pay(account, &account->blocked, least(gap_ns, blocked_ns + account->interval_ns));
}

bool account_may_be_waking(const struct sighting *sighting)
{
	const struct thread_clock *clock = &sighting->clock;
	return clock->sleeps > sighting->before.sleeps &&
	       clock->slices <= clock->sleeps + clock->preemptions;
}

uint64_t account_waking(struct account *account, const struct sighting *sighting,
			struct thread_clock clock, uint64_t now_ns, bool in_call)
{
	struct thread_clock gap = between(sighting->before, sighting->clock);
	uint64_t busy_ns = gain(sighting->clock.running_ns, clock.running_ns);
	uint64_t hold_ns = gain(sighting->time_ns, now_ns);
	uint64_t blocked_ns = settle_wait(account, clock, now_ns, true);
	uint64_t estimate_ns = scaled(sighting->gap_ns, part(gap.sleeps, gap.preemptions)) +
			       scaled(sighting->skipped_ns, part(gain(busy_ns, hold_ns), busy_ns));
	return in_call ? pay(account, &account->blocked,
			     least(estimate_ns, blocked_ns + account->interval_ns))
		       : 0;
}

uint64_t account_take_unplaced(struct account *account, bool at_end)
{
	/* A small debt is as often below zero, and is mere chance. */
	int64_t kept_ns =
		at_end ? (int64_t)account->interval_ns * SPREAD / 2 : max_debt_ns(account);
	if (account->blocked.debt_ns <= kept_ns)
		return 0;
	int64_t taken_ns = account->blocked.debt_ns - (at_end ? 0 : kept_ns);
	account->blocked.debt_ns -= taken_ns;
	return (uint64_t)taken_ns;
}
