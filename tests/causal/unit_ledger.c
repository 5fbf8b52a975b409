/* The accounting of delays: its rules one by one, and then in a simulation of two threads, where
 * the time that it predicts must be that of really shortening the work. */
#include "causal/ledger.h"
#include "core/base/memory.h"
#include "tests/kit/check.h"

#include <math.h>

static void test_saving_and_paying(void)
{
	struct ledger ledger = {0};
	struct account a = {0}, b = {0};
	ledger_save(&ledger, &a, 500);
	CHECK(ledger_debt(&ledger, &a) == 0);
	CHECK(ledger_debt(&ledger, &b) == 500);

	ledger_save(&ledger, &b, 500); /* both run the selected code */
	CHECK(ledger.total == 500 && ledger_debt(&ledger, &b) == 0);

	ledger_save(&ledger, &a, 100);
	ledger_pay(&b, 130); /* oversleeps */
	CHECK(ledger.total == 600);
	ledger_save(&ledger, &a, 100);
	CHECK(ledger_debt(&ledger, &b) == 70);

	ledger_forgive(&ledger);
	ledger_save(&ledger, &b, 40);
	CHECK(ledger.total == 740 && ledger_debt(&ledger, &a) == 40);
}

static uint64_t debt_after_wake(uint64_t owed_before, uint64_t growth, uint64_t blocked)
{
	struct ledger ledger = {0};
	struct account waker = {0}, sleeper = {0};
	ledger_save(&ledger, &waker, owed_before);
	struct ledger_mark mark = ledger_begin_wait(&ledger, &sleeper);
	ledger_save(&ledger, &waker, growth);
	ledger_woken(&ledger, &sleeper, mark, blocked);
	CHECK(sleeper.settled <= ledger.total);
	return ledger_debt(&ledger, &sleeper);
}

static void test_waking(void)
{
	CHECK(debt_after_wake(0, 500, 1000) == 0);
	CHECK(debt_after_wake(300, 500, 1000) == 0);
	CHECK(debt_after_wake(800, 500, 1000) == 300);
	CHECK(debt_after_wake(0, 500, 10) == 0);
	CHECK(debt_after_wake(200, 500, 10) == 200);
}

/* In the simulation a tick is the unit of time, and threads meet through semaphores. */

#define ROUNDS 300
#define TICKS_PER_SAMPLE 251
#define SEMAPHORES 2

enum action {
	REPEAT,
	FIRST, /* works for `amount` ticks */
	SECOND,
	SLEEP,
	POST, /* `amount` is the semaphore */
	WAIT,
	VISIT,
};

struct instruction {
	enum action action;
	unsigned amount;
};

struct shape {
	const char *name;
	struct instruction scripts[2][6];
	unsigned semaphores[SEMAPHORES];
};

static const struct shape shapes[] = {
	{"join",
	 {{{POST, 0}, {FIRST, 3000}, {WAIT, 1}, {VISIT}}, {{WAIT, 0}, {SECOND, 1800}, {POST, 1}}}},
	{"lock",
	 {{{FIRST, 900}, {WAIT, 0}, {SECOND, 2100}, {VISIT}, {POST, 0}},
	  {{FIRST, 900}, {WAIT, 0}, {SECOND, 2100}, {VISIT}, {POST, 0}}},
	 {1}},
	{"pipeline",
	 {{{FIRST, 1800}, {WAIT, 0}, {POST, 1}}, {{WAIT, 1}, {POST, 0}, {SECOND, 3000}, {VISIT}}},
	 {4}},
	{"pingpong",
	 {{{FIRST, 1800}, {POST, 0}, {WAIT, 1}, {VISIT}}, {{WAIT, 0}, {SECOND, 1200}, {POST, 1}}}},
	{"sleeper beside a busy thread",
	 {{{FIRST, 1000}, {SLEEP, 2000}, {VISIT}}, {{SECOND, 3000}}}},
};

struct thread {
	const struct instruction *script, *at;
	unsigned done, unsampled;
	struct account account;
	bool paying, waiting, woken;
	struct ledger_mark mark;
};

struct world {
	struct thread threads[2];
	unsigned semaphores[SEMAPHORES];
	struct ledger ledger;
	enum action selected;
	unsigned imagined_percent, real_percent;
	unsigned visits;
};

/* Each of these returns whether it has used up the tick. */

static bool pay(struct world *world, struct thread *thread)
{
	thread->paying = ledger_debt(&world->ledger, &thread->account) > 0;
	if (thread->paying)
		ledger_pay(&thread->account, 1);
	return thread->paying;
}

static bool advance(struct thread *thread)
{
	thread->done = 0;
	if ((++thread->at)->action == REPEAT)
		thread->at = thread->script;
	return false;
}

static bool work(struct world *world, struct thread *thread)
{
	bool selected = thread->at->action == world->selected;
	if (thread->done++ >= thread->at->amount * (100 - selected * world->real_percent) / 100)
		return advance(thread);
	if (++thread->unsampled == TICKS_PER_SAMPLE) {
		thread->unsampled = 0;
		thread->paying = true;
		if (selected)
			ledger_save(&world->ledger, &thread->account,
				    TICKS_PER_SAMPLE * world->imagined_percent / 100);
	}
	return true;
}

static bool wait(struct world *world, struct thread *thread)
{
	unsigned *semaphore = &world->semaphores[thread->at->amount];
	if (thread->woken) {
		ledger_woken(&world->ledger, &thread->account, thread->mark, thread->done);
		thread->waiting = thread->woken = false;
		thread->paying = true;
		return advance(thread);
	}
	if (*semaphore) {
		--*semaphore;
		return advance(thread);
	}
	if (!thread->done++)
		thread->mark = ledger_begin_wait(&world->ledger, &thread->account);
	return thread->waiting = true;
}

static bool post(struct world *world, struct thread *thread)
{
	struct thread *other = &world->threads[thread == world->threads];
	if (pay(world, thread))
		return true;
	if (other->waiting && !other->woken && other->at->amount == thread->at->amount)
		other->woken = true;
	else
		world->semaphores[thread->at->amount]++;
	return advance(thread);
}

static bool step(struct world *world, struct thread *thread)
{
	if (thread->paying && pay(world, thread))
		return true;
	switch (thread->at->action) {
	case SLEEP:
		thread->paying = thread->done++ == thread->at->amount;
		return !thread->paying || advance(thread);
	case POST:
		return post(world, thread);
	case WAIT:
		return wait(world, thread);
	case VISIT:
		world->visits++;
		return advance(thread);
	default:
		return work(world, thread);
	}
}

/* The ticks per visit, less the delays, once the queues have settled. */
static double simulate(const struct shape *shape, enum action selected, unsigned imagined_percent,
		       unsigned real_percent)
{
	struct world world = {.selected = selected,
			      .imagined_percent = imagined_percent,
			      .real_percent = real_percent};
	memcpy(world.semaphores, shape->semaphores, sizeof world.semaphores);
	for (size_t i = 0; i < 2; i++)
		world.threads[i].script = world.threads[i].at = shape->scripts[i];
	uint64_t start = 0, now = 0;
	for (; world.visits < ROUNDS / 3 + ROUNDS; now++) {
		for (size_t i = 0; i < 2; i++)
			while (!step(&world, &world.threads[i]))
				continue;
		if (world.visits < ROUNDS / 3)
			start = now - world.ledger.total;
	}
	return (double)(now - world.ledger.total - start) / ROUNDS;
}

static void test_predictions(const struct shape *shape)
{
	double baseline = simulate(shape, FIRST, 0, 0);
	for (enum action selected = FIRST; selected <= SECOND; selected++) {
		for (unsigned percent = 20; percent <= 80; percent += 30) {
			double predicted = 1 - simulate(shape, selected, percent, 0) / baseline;
			double real = 1 - simulate(shape, selected, 0, percent) / baseline;
			if (!CHECK(fabs(predicted - real) < 0.02))
				fprintf(stderr,
					"  %s, function %u, %u%%: predicted %.3f, real %.3f\n",
					shape->name, selected, percent, predicted, real);
		}
	}
}

int main(void)
{
	test_saving_and_paying();
	test_waking();
	for (size_t i = 0; i < COUNT_OF(shapes); i++)
		test_predictions(&shapes[i]);
	CHECK(fabs(simulate(&shapes[0], FIRST, 50, 0) - 1800) < 60);
	return check_result();
}
