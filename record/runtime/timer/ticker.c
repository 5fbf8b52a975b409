#include "record/runtime/timer/ticker.h"

#include "core/base/portable.h"
#include "record/runtime/preload/lookup.h"
#include "record/runtime/raw.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <ucontext.h>

#define GLIBC_CANCEL_SIGNAL 32
#define MUSL_CANCEL_SIGNAL 33
#define OUR_MARK 0x666b6974
#define YOUNG_TICKS 2
#define MAX_OWED_TICKS 16
/* Copying so much takes a noticeable part of a tick. */
#define COSTLY_BYTES (128u << 10)
#define WORK_PER_COPY 6
#define AVERAGED_COPIES 8
#define MAX_SURPRISE_NS 4000000
#define HAS_RESTORER 0x04000000

/* As the kernel has it. */
struct action {
	void (*handler)(int, siginfo_t *, void *);
	unsigned long flags;
	void (*restorer)(void);
	uint64_t mask;
};

static struct timer_settings *settings;
static int timer_signal;
static struct action displaced;
static _Atomic bool has_new_samples;
static _Atomic int64_t owed_ns;
static _Thread_local struct ticker *own_ticker __attribute__((tls_model("initial-exec")));

#if defined(__x86_64__)
/* Unwinders know a signal frame by these very instructions, in code that has no tables. */
__asm__(".text\n"
	"nop\n"
	"return_from_signal:\n"
	"movq $15, %rax\n"
	"syscall\n");
void return_from_signal(void) __attribute__((visibility("hidden")));
#endif

/* In perf's order. Returns the stack pointer. */
static uintptr_t copy_registers(const ucontext_t *context, struct channel_stack *into)
{
#if defined(__x86_64__)
	static const uint8_t order[] = {REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI,
					REG_RBP, REG_RSP, REG_RIP, REG_R8,  REG_R9,  REG_R10,
					REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
	for (size_t i = 0; into && i < sizeof order; i++)
		into->registers[i] = (uint64_t)context->uc_mcontext.gregs[order[i]];
	if (into)
		into->register_mask = 0xff01ff;
	return (uintptr_t)context->uc_mcontext.gregs[REG_RSP];
#elif defined(__aarch64__)
	if (into) {
		memcpy(into->registers, context->uc_mcontext.regs, 31 * sizeof(uint64_t));
		into->registers[31] = context->uc_mcontext.sp;
		into->registers[32] = context->uc_mcontext.pc;
		into->register_mask = (UINT64_C(1) << 33) - 1;
	}
	return context->uc_mcontext.sp;
#else
	(void)context, (void)into;
	return 0;
#endif
}

static void send_about_thread(struct ticker *ticker, enum timer_record_kind kind)
{
	struct message message;
	struct timer_thread *thread =
		message_begin(&message, kind, 0, sizeof *thread, MESSAGE_VITAL);
	if (!thread)
		return;
	thread->record.tid = ticker->tid;
	thread->reach = ticker->reach;
	ticker->has_sent = message_send(&message);
}

/* Weights */

static uint64_t exact_cpu_ns(void)
{
	struct timespec used = {0};
	RAW(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &used);
	return (uint64_t)used.tv_sec * 1000000000 + (uint64_t)used.tv_nsec;
}

static int64_t clamped(int64_t value, int64_t least, int64_t most)
{
	return value < least ? least : value > most ? most : value;
}

/* On a busy machine a new thread tends to start just after a tick, so ticks find too little of
 * short threads. The first moments of every thread are therefore measured by the exact clock, and
 * what their samples fall short of that is owed to the next samples of such moments. */
static void end_youth(struct ticker *ticker, uint64_t used_ns)
{
	int64_t tick_ns = (int64_t)settings->tick_ns, most_ns = MAX_OWED_TICKS * tick_ns;
	ticker->is_young = false;
	owed_ns += clamped((int64_t)used_ns, 0, YOUNG_TICKS * tick_ns) -
		   (int64_t)ticker->young_weight_ns;
	int64_t all_ns = owed_ns;
	owed_ns -= all_ns - clamped(all_ns, -most_ns, most_ns);
}

/* A thread that shares its processor may do much of its work between ticks. If it has not slept
 * since its last sample, its exact clock tells how much. Otherwise that would credit short bursts
 * to whatever runs next, and the ticks are the fairer measure. */
static uint64_t time_since_sample(struct ticker *ticker, uint64_t ticked_ns)
{
	struct rusage usage = {0};
	if (RAW(SYS_getrusage, RUSAGE_THREAD, &usage) != 0)
		return ticked_ns;
	uint64_t before_ns = ticker->sampled_at_ns;
	bool has_slept = usage.ru_nvcsw != ticker->sleep_count;
	ticker->sampled_at_ns = exact_cpu_ns();
	ticker->sleep_count = usage.ru_nvcsw;
	return has_slept || !before_ns || ticker->sampled_at_ns <= before_ns
		       ? ticked_ns
		       : ticker->sampled_at_ns - before_ns;
}

static uint64_t weight_of(struct ticker *ticker, uint64_t expiry_count)
{
	uint64_t weight_ns = expiry_count * settings->interval_ns;
	uint64_t used_ns = ticker->is_young ? exact_cpu_ns() : 0;
	if (used_ns >= YOUNG_TICKS * settings->tick_ns && ticker->is_young)
		end_youth(ticker, used_ns);
	if (!ticker->is_young)
		return time_since_sample(ticker, weight_ns);
	int64_t paid_ns =
		clamped(owed_ns / 2, -(int64_t)weight_ns / 2, 2 * (int64_t)settings->tick_ns);
	owed_ns -= paid_ns;
	ticker->young_weight_ns += weight_ns;
	return weight_ns + (uint64_t)paid_ns;
}

/* Samples */

static bool is_ours_to_take(struct ticker *ticker, uintptr_t sp)
{
	struct timer_reach *reach = &ticker->reach;
	if (settings->shallow_bytes && reach->signal_low != ticker->stack.signal_low) {
		reach->signal_low = ticker->stack.signal_low;
		reach->signal_size = ticker->stack.signal_top - reach->signal_low;
		send_about_thread(ticker, TIMER_THREAD);
	}
	if (!settings->shallow_bytes || timer_reach_has(reach, settings->shallow_bytes, sp))
		return true;
	if (reach->stack_top - sp >= settings->shallow_bytes &&
	    own_stack_leads_to_top(&ticker->stack, sp)) {
		reach->has_switched = true;
		send_about_thread(ticker, TIMER_THREAD);
	}
	return false;
}

static void send_sample(struct ticker *ticker, uint64_t weight_ns, const ucontext_t *context)
{
	uintptr_t sp = copy_registers(context, NULL);
	writer_send_wanted_mappings();
	struct message message;
	struct timer_sample *sample =
		message_begin(&message, TIMER_SAMPLE, weight_ns, sizeof *sample, MESSAGE_SAMPLE);
	if (!sample)
		return;
	sample->record.tid = ticker->tid;
	RAW(SYS_prctl, PR_GET_NAME, sample->thread_name);
	copy_registers(context, &sample->stack);
	own_stack_copy(&ticker->stack, sp, CHANNEL_MAX_STACK_BYTES, &message, &sample->stack);
	message_send(&message);
	ticker->has_sent = true;
	if (!has_new_samples && !settings->shallow_bytes)
		has_new_samples = true;
}

/* Ticks count our own time as the program's, and a very deep stack takes more than a tick to copy.
 * So the time of deep stacks is saved up, less our own, until it is worth another copy. */
static void take_sample(struct ticker *ticker, uint64_t expiry_count, const ucontext_t *context)
{
	uintptr_t sp = copy_registers(context, NULL);
	ticker->stack.signal_low = (uintptr_t)context->uc_stack.ss_sp;
	ticker->stack.signal_top = ticker->stack.signal_low + context->uc_stack.ss_size;
	if (!is_ours_to_take(ticker, sp)) {
		/* This time is perf's to count. A thread that was never deep needs no clock. */
		if (ticker->sampled_at_ns)
			time_since_sample(ticker, 0);
		return;
	}
	uint64_t weight_ns = weight_of(ticker, expiry_count);
	if (ticker->stack.top - sp < COSTLY_BYTES) {
		send_sample(ticker, weight_ns, context);
		return;
	}
	ticker->saved_ns += (int64_t)weight_ns;
	if (ticker->saved_ns <= WORK_PER_COPY * ticker->usual_copy_ns)
		return;
	uint64_t start_ns = exact_cpu_ns();
	send_sample(ticker, (uint64_t)ticker->saved_ns, context);
	int64_t copy_ns = (int64_t)(exact_cpu_ns() - start_ns);
	ticker->saved_ns = -copy_ns;
	/* A first copy also finds the stack's extent. Such a cost must not stop the sampling. */
	copy_ns = clamped(copy_ns, 0, 2 * ticker->usual_copy_ns + MAX_SURPRISE_NS);
	ticker->usual_copy_ns +=
		(copy_ns - ticker->usual_copy_ns) / (ticker->usual_copy_ns ? AVERAGED_COPIES : 1);
}

static long set_action(const struct action *action, struct action *before)
{
	return RAW(SYS_rt_sigaction, timer_signal, action, before, sizeof action->mask);
}

/* Cancelling a thread never returns here, and must not leave every signal blocked. */
static void pass_on(siginfo_t *info, ucontext_t *context)
{
	if ((uintptr_t)displaced.handler == (uintptr_t)SIG_DFL) {
		set_action(&displaced, NULL);
		RAW(SYS_tkill, RAW(SYS_gettid), timer_signal);
	} else if ((uintptr_t)displaced.handler != (uintptr_t)SIG_IGN) {
		uint64_t mask;
		memcpy(&mask, &context->uc_sigmask, sizeof mask);
		mask |= displaced.mask | UINT64_C(1) << (timer_signal - 1);
		RAW(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
		displaced.handler(timer_signal, info, context);
	}
}

static void on_signal(int signal, siginfo_t *info, void *context)
{
	(void)signal;
	if (info->si_code != SI_TIMER || info->si_value.sival_int != OUR_MARK)
		pass_on(info, context);
	else if (own_ticker && !writer_is_open())
		ticker_stop(own_ticker);
	else if (own_ticker)
		take_sample(own_ticker, 1 + (uint64_t)(unsigned)info->si_overrun, context);
}

static bool put_handler_first(void)
{
	struct action ours = {on_signal, SA_SIGINFO | SA_ONSTACK | SA_RESTART, .mask = UINT64_MAX};
#if defined(__x86_64__)
	ours.flags |= HAS_RESTORER;
	ours.restorer = return_from_signal;
#endif
	struct action found = {0};
	if (set_action(NULL, &found) != 0)
		return false;
	if (found.handler == on_signal)
		return true;
	displaced = found;
	return set_action(&ours, NULL) == 0;
}

bool ticker_install(struct timer_settings *given)
{
	settings = given;
	timer_signal =
		lookup_next("gnu_get_libc_version") ? GLIBC_CANCEL_SIGNAL : MUSL_CANCEL_SIGNAL;
	return put_handler_first();
}

void ticker_reinstall(void)
{
	put_handler_first();
}

/* Some programs reset every signal by this way in a forked child, and ours would then kill it. */
bool ticker_takes_call(long number, const long *arguments, long *result)
{
	if (number != SYS_rt_sigaction || (int)arguments[0] != timer_signal || writer_is_borrowed())
		return false;
	struct action before = displaced;
	if (arguments[1])
		displaced = *(const struct action *)arguments[1];
	if (arguments[2])
		*(struct action *)arguments[2] = before;
	*result = 0;
	return true;
}

static struct timespec timespec_of(uint64_t length_ns)
{
	return (struct timespec){(time_t)(length_ns / 1000000000), (long)(length_ns % 1000000000)};
}

/* The first expiry comes at random, so that a thread that ends early gets its share on average. */
void ticker_begin(struct ticker *ticker)
{
	ticker->sampled_at_ns = 0;
	ticker->tid = (uint32_t)RAW(SYS_gettid);
	ticker->has_sent = false;
	ticker->saved_ns = ticker->usual_copy_ns = 0;
	own_ticker = ticker;
	struct sigevent how = {.sigev_value.sival_int = OUR_MARK,
			       .sigev_signo = timer_signal,
			       .sigev_notify = SIGEV_THREAD_ID,
			       .sigev_notify_thread_id = (pid_t)ticker->tid};
	int timer = 0;
	if (RAW(SYS_timer_create, settings->clock, &how, &timer) != 0) {
		settings->refused_count++;
		return;
	}
	ticker->timer_plus_1 = timer + 1;
	if (settings->shallow_bytes)
		send_about_thread(ticker, TIMER_THREAD);
	uint64_t interval_ns = settings->interval_ns | 1;
	uint64_t first_ns = 1 + (raw_now_ns() * 0x9e3779b97f4a7c15 >> 16) % interval_ns;
	struct itimerspec times = {timespec_of(settings->interval_ns), timespec_of(first_ns)};
	RAW(SYS_timer_settime, timer, 0, &times);
}

void ticker_stop(struct ticker *ticker)
{
	int timer_plus_1 = atomic_exchange(&ticker->timer_plus_1, 0);
	if (timer_plus_1)
		RAW(SYS_timer_delete, timer_plus_1 - 1);
}

void ticker_end(struct ticker *ticker)
{
	ticker_stop(ticker);
	own_ticker = NULL;
	if (ticker->is_young)
		end_youth(ticker, exact_cpu_ns());
	if (ticker->has_sent)
		send_about_thread(ticker, TIMER_THREAD_ENDED);
}

void ticker_send_mappings(void)
{
	if (!atomic_exchange(&has_new_samples, false))
		return;
	writer_mappings_changed();
	writer_send_mappings();
}
