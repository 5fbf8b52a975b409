/* The accounting of delays, which is all that causal profiling is.
 *
 * To imitate code being faster, every other thread is paused for the time that would have been
 * saved. The ledger holds the total that each thread should have lost by now, and a thread's
 * account what it has lost, or is excused. Real time less the account is the thread's own clock
 * in the imagined, faster program. Nothing here reads a clock or sleeps. All is in nanoseconds. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* All zeros is new. Safe from any thread or process, and in signal handlers. */
struct ledger {
	_Atomic uint64_t total;
	_Atomic uint64_t forgiven; /* no account is counted as below this */
};

/* One thread's. A new thread starts with a copy of its creator's. */
struct account {
	uint64_t settled;
};

/* The state of things when a thread began to wait. */
struct ledger_mark {
	uint64_t total;
	uint64_t settled;
};

static inline uint64_t ledger_larger(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* Cancels every thread's debt, so that one experiment does not leak into the next. */
static inline void ledger_forgive(struct ledger *ledger)
{
	ledger->forgiven = ledger->total;
}

/* How long the thread must pause. It pays before it does anything that may wake another. */
static inline uint64_t ledger_debt(const struct ledger *ledger, struct account *account)
{
	account->settled = ledger_larger(account->settled, ledger->forgiven);
	return ledger_larger(ledger->total, account->settled) - account->settled;
}

/* The thread has paused. What it overslept counts against its next debt. */
static inline void ledger_pay(struct account *account, uint64_t paused)
{
	account->settled += paused;
}

/* The thread has spent time that the imagined program would not have. The others owe as much,
 * unless they have spent it too: threads that all run the selected code need no pauses. */
static inline void ledger_save(struct ledger *ledger, struct account *account, uint64_t saved)
{
	account->settled = ledger_larger(account->settled, ledger->forgiven) + saved;
	uint64_t total = ledger->total;
	while (total < account->settled &&
	       !atomic_compare_exchange_weak(&ledger->total, &total, account->settled))
		;
}

static inline struct ledger_mark ledger_begin_wait(const struct ledger *ledger,
						   const struct account *account)
{
	return (struct ledger_mark){ledger->total,
				    ledger_larger(account->settled, ledger->forgiven)};
}

/* Another thread, which had paid, has ended the wait. The sleeper's clock moves on to its waker's
 * and never back, so the time blocked serves as a pause. Savings come in lumps of one sample, and
 * a lump that fell within a shorter wait is excused whole. Do not call this after a timeout or an
 * event from outside: those take as long in the imagined program, so the debt stands. */
static inline void ledger_woken(const struct ledger *ledger, struct account *account,
				struct ledger_mark mark, uint64_t blocked)
{
	uint64_t total = ledger->total;
	uint64_t excused = mark.settled + ledger_larger(blocked, total - mark.total);
	account->settled = ledger_larger(account->settled, excused < total ? excused : total);
}
