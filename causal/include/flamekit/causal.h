/* Progress points for stackcausal, in C and C++. Copy this file or include it; there is nothing
 * to link (before glibc 2.34, add -ldl). Outside stackcausal a point is one load and a branch.
 *
 *	CAUSAL_PROGRESS();		one unit of work is done; the point is named FILE:LINE
 *	CAUSAL_PROGRESS_NAMED("row");	the same; points of one name count together
 *	CAUSAL_BEGIN("request");	latency is the time from a begin to an end of that name,
 *	CAUSAL_END("request");		which may be on another thread
 *	CAUSAL_SCOPE("request");	begins now and ends with the enclosing block
 *
 * Each call site reads its name once. Define CAUSAL_DISABLE to compile the points out. */
#ifndef FLAMEKIT_CAUSAL_H
#define FLAMEKIT_CAUSAL_H

#if defined(CAUSAL_DISABLE) || !defined(__linux__) || !defined(__GNUC__)

#define CAUSAL_PROGRESS() ((void)0)
#define CAUSAL_PROGRESS_NAMED(name) ((void)(name))
#define CAUSAL_BEGIN(name) ((void)(name))
#define CAUSAL_END(name) ((void)(name))
#define CAUSAL_SCOPE(name) ((void)(name))

#else

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

#define CAUSAL_PROGRESS() CAUSAL_PROGRESS_NAMED(__FILE__ ":" CAUSAL_TEXT_(__LINE__))
#define CAUSAL_PROGRESS_NAMED(name) CAUSAL_VISIT_(causal_throughput_, name)
#define CAUSAL_BEGIN(name) CAUSAL_VISIT_(causal_begin_, name)
#define CAUSAL_END(name) CAUSAL_VISIT_(causal_end_, name)
#define CAUSAL_SCOPE(name) CAUSAL_SCOPE_AT_(name, __COUNTER__)

/* The rest is private. */

enum {
	causal_throughput_ = 1,
	causal_begin_,
	causal_end_
};

enum {
	causal_new_,
	causal_absent_,
	causal_present_
};

struct causal_site_ {
	int state;
	size_t *count;
	void (*notify)(void);
};

struct causal_scope_ {
	struct causal_site_ *end;
	const char *point;
};

#define CAUSAL_QUOTE_(text) #text
#define CAUSAL_TEXT_(macro) CAUSAL_QUOTE_(macro)

#define CAUSAL_VISIT_(kind, name)                           \
	do {                                                \
		static struct causal_site_ causal_here_;    \
		causal_visit_(&causal_here_, kind, (name)); \
	} while (0)

#define CAUSAL_SCOPE_AT_(name, id) CAUSAL_SCOPE_NUMBERED_(name, id)
#define CAUSAL_SCOPE_NUMBERED_(name, id)                                                   \
	static struct causal_site_ causal_end_site_##id;                                   \
	struct causal_scope_ causal_guard_##id                                             \
		__attribute__((cleanup(causal_leave_))) = {&causal_end_site_##id, (name)}; \
	CAUSAL_BEGIN(causal_guard_##id.point)

/* Threads that race here find the same values. A null handle is RTLD_DEFAULT. */
static __inline__ int causal_connect_(struct causal_site_ *site, int kind, const char *name)
{
	void *symbols[2];
	size_t *(*get_counter)(int, const char *);
	void (*notify)(void);
	size_t *count;
	int state;
	symbols[0] = dlsym(NULL, "_coz_get_counter");
	symbols[1] = dlsym(NULL, "_coz_add_delays");
	memcpy(&get_counter, &symbols[0], sizeof get_counter);
	memcpy(&notify, &symbols[1], sizeof notify);
	count = get_counter ? get_counter(kind, name) : NULL;
	state = count ? causal_present_ : causal_absent_;
	__atomic_store_n(&site->count, count, __ATOMIC_RELAXED);
	__atomic_store_n(&site->notify, notify, __ATOMIC_RELAXED);
	__atomic_store_n(&site->state, state, __ATOMIC_RELEASE);
	return state;
}

static __inline__ void causal_visit_(struct causal_site_ *site, int kind, const char *name)
{
	void (*notify)(void);
	int state = __atomic_load_n(&site->state, __ATOMIC_ACQUIRE);
	if (state == causal_absent_ ||
	    (state == causal_new_ && causal_connect_(site, kind, name) == causal_absent_))
		return;
	__atomic_fetch_add(__atomic_load_n(&site->count, __ATOMIC_RELAXED), 1, __ATOMIC_RELAXED);
	notify = __atomic_load_n(&site->notify, __ATOMIC_RELAXED);
	if (notify)
		notify();
}

static __inline__ void causal_leave_(struct causal_scope_ *scope)
{
	causal_visit_(scope->end, causal_end_, scope->point);
}

#endif
#endif
