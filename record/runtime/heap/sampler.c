#include "record/runtime/heap/sampler.h"

#include "record/runtime/heap/heap_channel.h"
#include "record/runtime/heap/marks.h"
#include "record/runtime/own_stack.h"
#include "record/runtime/preload/follow.h"
#include "record/runtime/preload/lookup.h"
#include "record/runtime/raw.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#pragma weak environ

#define SAMPLES_PER_DOUBLING 1024u
#define NAME_LIFE_NS 1000000u
#define LARGE_BLOCK_BYTES (256u << 10)
#define LN_2 0.6931471805599453

struct thread {
	uint32_t pid, tid;
	uint64_t random;
	uint64_t interval; /* the mean that sampler_distance was drawn with; 0 in a new thread */
	struct own_stack stack;
	char name[CHANNEL_NAME_BYTES];
	uint64_t named_ns;
};

SAMPLER_TLS uint64_t sampler_distance;
static _Thread_local struct thread thread __attribute__((tls_model("initial-exec")));
static struct heap_settings *settings;
static uint64_t key;
static bool started;

/* splitmix64's output function. */
static uint64_t mix(uint64_t bits)
{
	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return bits ^ bits >> 31;
}

static uint64_t next_random(void)
{
	return mix(thread.random += 0x9e3779b97f4a7c15);
}

/* -ln(u) for u uniform in (0, 1), to six digits, without bringing libm into the program. */
static double next_exponential(void)
{
	uint64_t bits = next_random() | 1;
	int zeros = __builtin_clzll(bits);
	double mantissa = (double)(int64_t)(bits << zeros >> 1) * 0x1p-63; /* in [0.5, 1] */
	double z = (1 - mantissa) / (1 + mantissa), z2 = z * z;
	return zeros * LN_2 + 2 * z * (1 + z2 * (1. / 3 + z2 * (1. / 5 + z2 * (1. / 7 + z2 / 9))));
}

static void draw_distance(void)
{
	thread.interval = settings->interval;
	sampler_distance = (uint64_t)(next_exponential() * (double)thread.interval) + 1;
}

static void seed(void)
{
	thread.tid = (uint32_t)RAW(SYS_gettid);
	thread.random = mix(key ^ (uint64_t)thread.tid << 32 ^ raw_now_ns());
}

/* Asking for the name costs as much as all the rest of a sample, so small blocks share an answer.
 */
static void copy_name(struct heap_allocation *allocation)
{
	uint64_t now_ns = allocation->record.time_ns;
	if (now_ns - thread.named_ns > NAME_LIFE_NS || allocation->bytes >= LARGE_BLOCK_BYTES) {
		RAW(SYS_prctl, PR_GET_NAME, thread.name);
		thread.named_ns = now_ns;
	}
	memcpy(allocation->thread_name, thread.name, sizeof thread.name);
}

static void send_allocation(const void *block, size_t size, uint32_t site, uint32_t thinning)
{
	if (settings->wants_releases && !marks_add(block)) {
		settings->unmarked_count++;
		return;
	}
	writer_send_mappings();
	struct message message;
	struct heap_allocation *allocation =
		message_begin(&message, HEAP_ALLOCATION, (uintptr_t)block, sizeof *allocation,
			      MESSAGE_PATIENT_SAMPLE);
	if (!allocation)
		return;
	if (thread.pid != allocation->record.pid) {
		thread.pid = allocation->record.pid;
		seed();
	}
	allocation->record.tid = thread.tid;
	allocation->bytes = size;
	allocation->interval = thread.interval;
	allocation->thinning = thinning;
	allocation->site = site;
	copy_name(allocation);
	own_stack_capture(&thread.stack, HEAP_MAX_STACK_BYTES, &message, &allocation->stack);
	message_send(&message);

	if (++settings->allocation_count % SAMPLES_PER_DOUBLING == 0 &&
	    settings->interval < settings->final_interval)
		settings->interval = 2 * settings->interval;
}

/* The C libraries keep a thread's descriptor at the top of its stack. pthread_getattr_np() would
 * tell too, but it allocates, and deadlocks if that allocation is the one being sampled. */
static uintptr_t find_stack_top(void)
{
	if (RAW(SYS_gettid) == RAW(SYS_getpid))
		return own_stack_main_top(environ);
	return (uintptr_t)NEXT(pthread_self)();
}

static uint32_t site_of(const void *caller, size_t size)
{
	uint64_t depth = thread.stack.top - (uintptr_t)__builtin_frame_address(0);
	uint64_t size_class = (uint64_t)__builtin_clzll(size | 1);
	return mix(mix((uintptr_t)caller) ^ depth << 6 ^ size_class) % HEAP_SITE_COUNT;
}

/* One in so many of the site's samples is kept. */
static uint32_t thinning_of(uint32_t site, size_t size)
{
	uint64_t wanted = UINT64_C(1) << (settings->thinning_log2[site] & HEAP_MAX_THINNING_LOG2);
	uint64_t allowed =
		settings->max_thinned_bytes / (size > thread.interval ? size : thread.interval);
	return (uint32_t)(wanted < allowed ? wanted : allowed ? allowed : 1);
}

static void consider(const void *block, size_t size, const void *caller)
{
	if (!thread.interval) {
		thread.stack.top = find_stack_top();
		seed();
		draw_distance();
		if (sampler_passes(size))
			return;
	}
	uint32_t site = site_of(caller, size), thinning = thinning_of(site, size);
	if (block && next_random() % thinning == 0)
		send_allocation(block, size, site, thinning);
	draw_distance();
}

void *sampler_allocated(void *block, size_t size, const void *caller)
{
	/* Other libraries' constructors run before ours, and may allocate. */
	if (!started && &environ && environ)
		sampler_start();
	if (writer_is_open())
		consider(block, size, caller);
	else if (started)
		sampler_distance = UINT64_MAX;
	return block;
}

void sampler_release(const void *block)
{
	marks_remove(block);
	writer_send(HEAP_RELEASE, (uintptr_t)block, NULL);
}

void sampler_restore(void *block, size_t size)
{
	if (thread.interval && writer_is_open())
		send_allocation(block, size, 0, 1);
}

void sampler_start(void)
{
	if (started)
		return;
	started = true;
	struct channel *channel = follow_start(NULL);
	if (!channel)
		return;
	settings = (struct heap_settings *)channel->settings;
	key = channel->key;
	/* Now, in case the program goes on to chroot() or to use up its descriptors. */
	writer_send_mappings();
}

void sampler_report_exit(void)
{
	writer_send_file(HEAP_EXIT, "/proc/thread-self/status");
}

/* The executable's own malloc() takes precedence even over a preloaded one. */
void sampler_check_malloc(void)
{
	void *(*volatile first_malloc)(size_t) = malloc;
	void (*volatile first_free)(void *) = free;
	uint64_t distance = sampler_distance;
	sampler_distance = UINT64_MAX;
	void *block = first_malloc(1);
	bool ours = sampler_distance != UINT64_MAX;
	first_free(block);
	sampler_distance = distance;
	if (!ours)
		writer_send(HEAP_OWN_MALLOC, 0, NULL);
}
