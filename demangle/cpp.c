/* libiberty keeps all its state on the stack, which is what makes it safe to abandon, and also
 * why by default it refuses symbols over 1,024 bytes. Real templates are longer than that, so we
 * lift its limit, and give a symbol that may need much stack or time a thread of its own. */
#include "demangle/cpp.h"

#include "core/base/bounds.h"
#include "core/base/memory.h"
#include "demangle/cpp_outline.h"

#include <demangle.h>
#include <pthread.h>
#include <setjmp.h>
#include <time.h>

#define MAX_SYMBOL_BYTES (64u << 10)
#define MAX_BORROWED_STACK_BYTES (512u << 10)
#define MAX_OWN_STACK_BYTES (256u << 20)
#define PRINTER_STACK_BYTES (2u << 20)
/* Real symbols take well under a millisecond. */
#define MAX_CPU_NS 100000000

struct job {
	const char *symbol;
	int options;
	struct buffer *out;
	size_t max_out_len;
	jmp_buf too_long;
	bool succeeded;
};

static void collect(const char *bytes, size_t len, void *context)
{
	struct job *job = context;
	if (job->out->len + len > job->max_out_len)
		longjmp(job->too_long, 1);
	buffer_add_bytes(job->out, bytes, len);
}

static void run(struct job *job)
{
	if (!setjmp(job->too_long))
		job->succeeded =
			cplus_demangle_v3_callback(job->symbol, job->options, collect, job);
}

static void *run_until_cancelled(void *job)
{
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
	run(job);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	return NULL;
}

static bool is_over_time(pthread_t thread)
{
	clockid_t clock;
	struct timespec used;
	return pthread_getcpuclockid(thread, &clock) == 0 && clock_gettime(clock, &used) == 0 &&
	       (used.tv_sec || used.tv_nsec > MAX_CPU_NS);
}

static void join_or_cancel(pthread_t thread)
{
	for (;;) {
		struct timespec until;
		clock_gettime(CLOCK_REALTIME, &until);
		until.tv_nsec += MAX_CPU_NS / 4;
		until.tv_sec += until.tv_nsec / 1000000000;
		until.tv_nsec %= 1000000000;
		if (pthread_timedjoin_np(thread, NULL, &until) == 0)
			return;
		if (is_over_time(thread))
			pthread_cancel(thread);
	}
}

static void run_on_own_thread(struct job *job, size_t stack_bytes)
{
	/* The thread may be cancelled anywhere, so it must never be inside the allocator. */
	buffer_reserve(job->out, MAX_NAME_BYTES);
	pthread_attr_t attributes;
	pthread_t thread;
	pthread_attr_init(&attributes);
	if (pthread_attr_setstacksize(&attributes, stack_bytes) == 0 &&
	    pthread_create(&thread, &attributes, run_until_cancelled, job) == 0)
		join_or_cancel(thread);
	pthread_attr_destroy(&attributes);
}

struct cost {
	size_t stack_bytes;
	bool may_be_slow;
};

/* An upper bound, from the letters that could start each construct. */
static struct cost estimate_cost(struct span symbol)
{
	size_t templates = 0, parameters = 0, substitutions = 0, conversions = 0, packs = 0;
	for (size_t i = 1; i < symbol.len; i++) {
		char before = symbol.ptr[i - 1], c = symbol.ptr[i];
		templates += c == 'I';
		parameters += c == 'T';
		substitutions += c == 'S';
		conversions += before == 'c' && c == 'v';
		packs += (before == 'D' && c == 'p') ||
			 (before == 's' && (c == 'p' || c == 'Z' || c == 'P')) ||
			 (before == 'f' && (c == 'L' || c == 'R'));
	}
	/* The printer keeps a copy of every template for each reference to a parameter. Two things
	 * take exponential time without printing: the search for a pack through substitutions of
	 * substitutions, and the backtracking in nested conversion operators. */
	return (struct cost){512 * symbol.len + 64 * templates * parameters,
			     (packs && substitutions > 24) || conversions > 8};
}

static bool demangle_whole(struct buffer *out, struct span symbol, bool signature)
{
	if (symbol.len > MAX_SYMBOL_BYTES || span_find_char(symbol, '\0') != SPAN_NONE)
		return false;
	char *terminated = mem_strndup(symbol.ptr, symbol.len);
	struct job job = {
		.symbol = terminated,
		.options = DMGL_NO_RECURSE_LIMIT | (signature ? DMGL_PARAMS | DMGL_ANSI : 0),
		.out = out,
		.max_out_len = out->len + MAX_NAME_BYTES,
	};
	struct cost cost = estimate_cost(symbol);
	if (cost.stack_bytes <= MAX_BORROWED_STACK_BYTES && !cost.may_be_slow)
		run(&job);
	else if (cost.stack_bytes <= MAX_OWN_STACK_BYTES)
		run_on_own_thread(&job, cost.stack_bytes + PRINTER_STACK_BYTES);
	free(terminated);
	return job.succeeded;
}

bool cpp_demangle(struct buffer *out, struct span symbol, bool signature)
{
	size_t start = out->len;
	if (demangle_whole(out, symbol, signature))
		return true;
	struct buffer outline = {0};
	bool done = false;
	for (int tries = 0; tries < 2 && !done; tries++) {
		out->len = start;
		outline.len = 0;
		if (!cpp_outline(&outline, symbol, tries == 0))
			break;
		/* A symbol that has nothing new in it was refused for a reason. */
		if (!span_equal(buffer_span(&outline), symbol))
			done = demangle_whole(out, buffer_span(&outline), false);
	}
	buffer_release(&outline);
	return done;
}
