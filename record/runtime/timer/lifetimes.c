/* libflamekit-timer.so: gives each thread of the program a timer, from its start to its end. */
#include "record/runtime/preload/follow.h"
#include "record/runtime/preload/lookup.h"
#include "record/runtime/raw.h"
#include "record/runtime/timer/signal_stack.h"
#include "record/runtime/timer/ticker.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

#define MAX_THREADS 65536u
/* For the C library's frames, and a sanitizer's, above a thread's first function. */
#define GUARD_BYTES (64u << 10) /* a whole page on any processor */
#define OUTER_FRAMES_BYTES 2048u

#define MAX_STACK_SIZE (1u << 30)

#pragma weak environ

struct seat {
	_Atomic bool is_taken;
	void *signal_stack; /* stays for the next thread */
	void *(*function)(void *);
	void *argument;
	struct ticker ticker;
};

static struct timer_settings *settings;
static struct seat *seats;
static _Atomic uint32_t seat_count, lowest_free;
static pthread_key_t end_key;
static _Thread_local struct seat *own_seat __attribute__((tls_model("initial-exec")));

static bool is_sampling(void)
{
	return seats && follow_is_active() && writer_is_open();
}

/* A handler of the program's that overruns it must fault, and not write into a neighbour. */
static void *new_signal_stack(void)
{
	char *memory = raw_allocate(GUARD_BYTES + SIGNAL_STACK_BYTES);
	if (!memory)
		return NULL;
	RAW(SYS_mprotect, memory, GUARD_BYTES, PROT_NONE);
	return memory + GUARD_BYTES;
}

/* `lowest_free` is only a hint. */
static struct seat *take_seat(void)
{
	for (uint32_t i = lowest_free; i < MAX_THREADS; i++) {
		struct seat *seat = &seats[i];
		if (seat->is_taken || atomic_exchange(&seat->is_taken, true))
			continue;
		lowest_free = i + 1;
		for (uint32_t count = seat_count; count <= i;)
			if (atomic_compare_exchange_weak(&seat_count, &count, i + 1))
				break;
		if (!seat->signal_stack)
			seat->signal_stack = new_signal_stack();
		if (seat->signal_stack)
			return seat;
		seat->is_taken = false;
		break;
	}
	settings->refused_count++;
	return NULL;
}

static void leave_seat(struct seat *seat)
{
	seat->is_taken = false;
	if ((uint32_t)(seat - seats) < lowest_free)
		lowest_free = (uint32_t)(seat - seats);
}

static void begin_thread(struct seat *seat, uintptr_t stack_top)
{
	own_seat = seat;
	seat->ticker.stack = (struct own_stack){stack_top};
	seat->ticker.reach.stack_top = stack_top;
	seat->ticker.reach.has_switched = false;
	seat->ticker.reach.signal_low = (uintptr_t)seat->signal_stack;
	seat->ticker.reach.signal_size = SIGNAL_STACK_BYTES;
	NEXT(pthread_setspecific)(end_key, seat);
	signal_stack_begin(seat->signal_stack);
	ticker_begin(&seat->ticker);
}

static void end_thread(void *seat)
{
	if (!follow_is_active())
		return;
	ticker_end(&own_seat->ticker);
	signal_stack_end();
	own_seat = NULL;
	leave_seat(seat);
}

/* Processes */

static void send_state(enum timer_record_kind kind)
{
	struct timespec used = {0};
	char name[CHANNEL_NAME_BYTES] = "";
	RAW(SYS_clock_gettime, TIMER_CLOCK, &used);
	RAW(SYS_prctl, PR_GET_NAME, name);
	writer_send(kind, (uint64_t)used.tv_sec * 1000000000 + (uint64_t)used.tv_nsec, name);
}

/* A child has none of the timers, and only the calling thread. */
static void after_fork(void)
{
	if (!is_sampling())
		return;
	for (uint32_t i = 0; i < seat_count; i++) {
		seats[i].ticker.timer_plus_1 = 0;
		seats[i].is_taken = &seats[i] == own_seat;
	}
	lowest_free = 0;
	if (own_seat) {
		send_state(TIMER_RESUMED);
		ticker_begin(&own_seat->ticker);
	}
}

/* The kernel ends the timers at an exec, but not every kernel drops a signal that is on its way. */
static void before_exec(void)
{
	if (own_seat)
		ticker_stop(&own_seat->ticker);
	ticker_send_mappings();
	send_state(TIMER_PAUSED);
}

static void after_failed_exec(void)
{
	send_state(TIMER_RESUMED);
	if (own_seat)
		ticker_begin(&own_seat->ticker);
}

static void before_filter(void)
{
	for (uint32_t i = 0; i < seat_count; i++)
		ticker_stop(&seats[i].ticker);
	before_exec();
}

/* Other libraries' constructors run before ours, and may start threads. */
__attribute__((constructor)) static void start_process(void)
{
	static const struct follow_hooks hooks = {before_exec, after_failed_exec, before_filter,
						  after_fork, ticker_takes_call};
	static atomic_flag has_started = ATOMIC_FLAG_INIT;
	if (atomic_flag_test_and_set(&has_started) || !NEXT(pthread_key_create))
		return;
	struct channel *channel = follow_start(&hooks);
	if (!channel)
		return;
	settings = (struct timer_settings *)channel->settings;
	if (!ticker_install(settings) || NEXT(pthread_key_create)(&end_key, end_thread) != 0 ||
	    !(seats = raw_allocate(MAX_THREADS * sizeof *seats)))
		return;
	if (!settings->shallow_bytes) {
		writer_send_mappings();
		/* The recorder has to open the program before anyone deletes it. */
		writer_wake_recorder();
	}
	struct seat *seat = take_seat();
	if (!seat)
		return;
	uint64_t limits[2] = {0};
	RAW(SYS_prlimit64, 0, RLIMIT_STACK, NULL, limits);
	seat->ticker.reach.stack_size = limits[0] < MAX_STACK_SIZE ? limits[0] : MAX_STACK_SIZE;
	begin_thread(seat, own_stack_main_top(environ));
	if (seat->ticker.timer_plus_1)
		send_state(TIMER_RESUMED);
}

__attribute__((destructor)) static void send_last_mappings(void)
{
	if (is_sampling() && !writer_is_borrowed())
		ticker_send_mappings();
}

EXPORT void _exit(int status)
{
	send_last_mappings();
	NEXT(_exit)(status);
	__builtin_unreachable();
}

EXPORT int dlclose(void *handle)
{
	send_last_mappings();
	return NEXT(dlclose)(handle);
}

/* Threads */

static void *run_thread(void *given)
{
	struct seat *seat = given;
	uintptr_t frame = (uintptr_t)__builtin_frame_address(0), top = frame + OUTER_FRAMES_BYTES;
	/* The thread's descriptor lies above its frames. musl's mapping ends soon after it, and
	 * what follows may be unmapped at any time. */
	uintptr_t self = (uintptr_t)NEXT(pthread_self)();
	if (self > frame && self < top)
		top = self & ~(uintptr_t)(sizeof top - 1);
	if (is_sampling())
		begin_thread(seat, raw_is_readable(top - sizeof top)
					   ? top
					   : top & ~(uintptr_t)(RAW_PAGE_BYTES - 1));
	return seat->function(seat->argument);
}

static size_t stack_size_of(const pthread_attr_t *given)
{
	pthread_attr_t usual;
	size_t size = 0;
	if (!given)
		NEXT(pthread_attr_init)(&usual);
	NEXT(pthread_attr_getstacksize)(given ? given : &usual, &size);
	return size;
}

static struct seat *seat_for(void *(*function)(void *), void *argument,
			     const pthread_attr_t *attributes)
{
	start_process();
	struct seat *seat = is_sampling() ? take_seat() : NULL;
	if (seat) {
		seat->function = function;
		seat->argument = argument;
		seat->ticker.is_young = settings->tick_ns;
		seat->ticker.young_weight_ns = 0;
		seat->ticker.reach.stack_size = stack_size_of(attributes);
	}
	return seat;
}

EXPORT int pthread_create(pthread_t *newthread, const pthread_attr_t *attr,
			  void *(*start_routine)(void *), void *arg)
{
	struct seat *seat = seat_for(start_routine, arg, attr);
	int failure = NEXT(pthread_create)(newthread, attr, seat ? run_thread : start_routine,
					   seat ? seat : arg);
	if (failure && seat)
		leave_seat(seat);
	return failure;
}

/* Both kinds of function give their result in the same register. */
EXPORT int thrd_create(thrd_t *thr, thrd_start_t func, void *arg)
{
	struct seat *seat = seat_for((void *(*)(void *))(void (*)(void))func, arg, NULL);
	thrd_start_t first = seat ? (thrd_start_t)(void (*)(void))run_thread : func;
	int result = NEXT(thrd_create)(thr, first, seat ? seat : arg);
	if (result != thrd_success && seat)
		leave_seat(seat);
	return result;
}

/* The C library sets its handler at the first call. That handler ignores a timer's signal. */
EXPORT int pthread_cancel(pthread_t th)
{
	int failure = NEXT(pthread_cancel)(th);
	if (is_sampling())
		ticker_reinstall();
	return failure;
}
