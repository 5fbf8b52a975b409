#include "record/runtime/heap/sampler.h"

#include "record/runtime/heap/heap_channel.h"
#include "record/runtime/heap/heap_runtime.h"
#include "record/runtime/heap/marks.h"
#include "record/runtime/heap/static_exec.h"
#include "record/runtime/raw.h"

#include <sys/prctl.h>
#include <time.h>

#define SAMPLES_PER_DOUBLING 1024u
#define NAME_LIFE_NS 1000000u
#define IDLE_DISTANCE_BYTES (64u << 10)
#define ANSWER_WAIT_NS 1000000
#define MAX_ANSWER_WAITS 5000
#define LARGE_BLOCK_BYTES (256u << 10)
/* Fractions have 32 bits after the point, since the caller's vector registers are not saved. */
#define ONE (UINT64_C(1) << 32)
#define LN_2 UINT64_C(2977044472)

static struct heap_settings *settings;
static uint64_t key;
static _Atomic long sampled_pid;

/* Coming and going */

void sampler_start(struct channel *channel)
{
	settings = (struct heap_settings *)channel->settings;
	key = channel->key;
	sampled_pid = RAW(SYS_getpid);
	flamekit_heap_runtime.state = HEAP_RUNTIME_SAMPLING;
}

void sampler_stop(void)
{
	flamekit_heap_runtime.state = HEAP_RUNTIME_IDLE;
}

static void leave(void)
{
	_Atomic uint32_t *samplers = (_Atomic uint32_t *)flamekit_heap_runtime.samplers_addr;
	/* A signal handler may have forked since it was counted. */
	if (samplers && *samplers)
		--*samplers;
}

/* Each that returns true must leave(). A recorder changes the channel only while none is inside. */
static bool enter(void)
{
	struct heap_runtime *runtime = &flamekit_heap_runtime;
	if (runtime->samplers_addr)
		++*(_Atomic uint32_t *)runtime->samplers_addr;
	uint64_t state = runtime->state;
	if (state == HEAP_RUNTIME_INVITED &&
	    atomic_compare_exchange_strong(&runtime->state, &state, HEAP_RUNTIME_STARTING)) {
		struct channel *channel = writer_adopt((struct channel *)runtime->channel_addr);
		if (channel)
			sampler_start(channel);
	}
	if (runtime->state == HEAP_RUNTIME_SAMPLING && writer_is_open())
		return true;
	leave();
	return false;
}

/* Distances */

/* splitmix64's output function. */
static uint64_t mix(uint64_t bits)
{
	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return bits ^ bits >> 31;
}

static uint64_t next_random(struct heap_thread *thread)
{
	return mix(thread->random += 0x9e3779b97f4a7c15);
}

/* -ln(u) for u uniform in (0, 1), to six digits. */
static uint64_t next_exponential(struct heap_thread *thread)
{
	uint64_t bits = next_random(thread) | 1;
	unsigned zeros = (unsigned)__builtin_clzll(bits);
	uint64_t mantissa = bits << zeros >> 32; /* in [0.5, 1) */
	uint64_t z = (ONE - mantissa) * ONE / (ONE + mantissa), z2 = z * z / ONE, series = 0;
	for (int divisor = 9; divisor > 0; divisor -= 2)
		series = ONE / (uint64_t)divisor + z2 * series / ONE;
	return zeros * LN_2 + 2 * (z * series / ONE);
}

static void draw_distance(struct heap_thread *thread)
{
	thread->interval = settings->interval;
	__extension__ unsigned __int128 product =
		(unsigned __int128)next_exponential(thread) * thread->interval;
	thread->distance = (uint64_t)(product >> 32) + 1;
}

/* The C libraries keep a thread's descriptor at the top of its stack. A thread that has forked is
 * the first of its process, but stays on the stack that it had. */
static void meet_thread(struct heap_thread *thread, uint32_t tid)
{
	uintptr_t top = tid != RAW(SYS_getpid) ? heap_thread_key()
			: thread->tid	       ? thread->stack.top
					       : flamekit_heap_runtime.main_stack_top;
	thread->stack = (struct own_stack){top};
	thread->tid = tid;
	thread->named_ns = 0;
	thread->random = mix(key ^ (uint64_t)tid << 32 ^ raw_now_ns());
}

/* Samples */

/* Asking for the name costs as much as all the rest of a sample, so small blocks share an answer.
 */
static void copy_name(struct heap_thread *thread, struct heap_allocation *allocation)
{
	uint64_t now_ns = allocation->record.time_ns;
	if (now_ns - thread->named_ns > NAME_LIFE_NS || allocation->bytes >= LARGE_BLOCK_BYTES) {
		RAW(SYS_prctl, PR_GET_NAME, thread->name);
		thread->named_ns = now_ns;
	}
	memcpy(allocation->thread_name, thread->name, sizeof thread->name);
}

static void send_allocation(struct heap_thread *thread, const struct hooked_call *call,
			    uint64_t block, uint64_t size, uint32_t site, uint32_t thinning)
{
	if (settings->wants_releases && !marks_add((const void *)block)) {
		settings->unmarked_count++;
		return;
	}
	uint32_t tid = (uint32_t)RAW(SYS_gettid);
	if (tid != thread->tid)
		meet_thread(thread, tid);
	writer_send_mappings();
	struct message message;
	struct heap_allocation *allocation = message_begin(
		&message, HEAP_ALLOCATION, block, sizeof *allocation, MESSAGE_PATIENT_SAMPLE);
	if (!allocation)
		return;
	if (sampled_pid != allocation->record.pid)
		sampled_pid = allocation->record.pid;
	allocation->record.tid = tid;
	allocation->bytes = size;
	allocation->interval = thread->interval;
	allocation->thinning = thinning;
	allocation->site = site;
	copy_name(thread, allocation);
	hooked_call_registers(call, &allocation->stack);
	own_stack_copy(&thread->stack, hooked_call_sp(call), HEAP_MAX_STACK_BYTES, &message,
		       &allocation->stack);
	message_send(&message);

	if (++settings->allocation_count % SAMPLES_PER_DOUBLING == 0 &&
	    settings->interval < settings->final_interval)
		settings->interval = 2 * settings->interval;
}

static uint32_t site_of(const struct heap_thread *thread, const struct hooked_call *call,
			uint64_t size)
{
	uint64_t depth = thread->stack.top - hooked_call_sp(call);
	uint64_t size_class = (uint64_t)__builtin_clzll(size | 1);
	return mix(mix(call->return_addr) ^ depth << 6 ^ size_class) % HEAP_SITE_COUNT;
}

/* One in so many of the site's samples is kept. */
static uint32_t thinning_of(const struct heap_thread *thread, uint32_t site, uint64_t size)
{
	uint64_t wanted = UINT64_C(1) << (settings->thinning_log2[site] & HEAP_MAX_THINNING_LOG2);
	uint64_t allowed =
		settings->max_thinned_bytes / (size > thread->interval ? size : thread->interval);
	return (uint32_t)(wanted < allowed ? wanted : allowed ? allowed : 1);
}

static void consider(struct heap_thread *thread, const struct hooked_call *call, uint64_t block,
		     uint64_t size)
{
	if (!thread->interval) {
		meet_thread(thread, (uint32_t)RAW(SYS_gettid));
		draw_distance(thread);
		if (size < thread->distance) {
			thread->distance -= size;
			return;
		}
	}
	uint32_t site = site_of(thread, call, size), thinning = thinning_of(thread, site, size);
	if (next_random(thread) % thinning == 0)
		send_allocation(thread, call, block, size, site, thinning);
	draw_distance(thread);
}

void sampler_allocated(struct heap_thread *thread, const struct hooked_call *call, uint64_t block,
		       uint64_t size, bool is_rust_shim)
{
	if (enter()) {
		if (is_rust_shim && !settings->has_rust_allocator)
			settings->has_rust_allocator = true;
		consider(thread, call, block, size);
		leave();
	} else if (flamekit_heap_runtime.state != HEAP_RUNTIME_STARTING) {
		thread->distance = IDLE_DISTANCE_BYTES;
	}
}

static void send(enum heap_record_kind kind, uint64_t block)
{
	if (enter()) {
		writer_send(kind, block, NULL);
		leave();
	}
}

void sampler_release(uint64_t block)
{
	marks_remove((const void *)block);
	send(HEAP_RELEASE, block);
}

void sampler_set_aside(uint64_t block)
{
	marks_remove((const void *)block);
	send(HEAP_SET_ASIDE, block);
}

void sampler_settle(uint64_t block, bool is_kept)
{
	if (is_kept)
		marks_add((const void *)block);
	send(is_kept ? HEAP_KEPT : HEAP_RELEASE, is_kept ? block : block ^ HEAP_ASIDE_BIT);
}

void sampler_report_exit(void)
{
	if (flamekit_heap_runtime.state == HEAP_RUNTIME_SAMPLING && enter()) {
		if (sampled_pid == RAW(SYS_getpid))
			writer_send_file(HEAP_EXIT, "/proc/thread-self/status");
		leave();
	}
}

void sampler_report_exec(const char *path)
{
	if (!enter())
		return;
	uint32_t pid = settings->wants_static_programs ? (uint32_t)RAW(SYS_getpid) : 0;
	if (pid && pid == RAW(SYS_gettid) && static_exec_is_plain(path)) {
		_Atomic uint32_t *answer = &settings->answered_pids[pid % HEAP_ANSWER_COUNT];
		*answer = 0;
		writer_send(HEAP_STATIC_EXEC, pid, path);
		for (int i = 0; i < MAX_ANSWER_WAITS && *answer != pid && writer_is_open(); i++)
			RAW(SYS_nanosleep, (&(struct timespec){0, ANSWER_WAIT_NS}));
	}
	leave();
}

void sampler_count_loss(void)
{
	if (enter()) {
		settings->unmarked_count++;
		leave();
	}
}
