#include "symbols/generated/jit_watch.h"

#include "core/base/memory.h"

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <time.h>

/* With more than these, each is looked at less often. */
#define LOOKS_PER_INTERVAL 16

struct watched {
	void (*look)(void *context);
	void *context;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ARRAY(struct watched) all;
static bool is_running;

static void *run(void *unused)
{
	pthread_setname_np(pthread_self(), "perf maps");
	pthread_mutex_lock(&lock);
	for (size_t next = 0; all.count;) {
		for (size_t i = 0; i < all.count && i < LOOKS_PER_INTERVAL; i++) {
			struct watched *watched = &all.items[next++ % all.count];
			watched->look(watched->context);
		}
		pthread_mutex_unlock(&lock);
		nanosleep(&(struct timespec){0, JIT_WATCH_INTERVAL_NS}, NULL);
		pthread_mutex_lock(&lock);
	}
	is_running = false;
	pthread_mutex_unlock(&lock);
	return unused;
}

/* Without a thread, maps are still read whenever they are needed. */
void jit_watch_add(void (*look)(void *context), void *context)
{
	pthread_mutex_lock(&lock);
	ARRAY_PUSH(&all, (struct watched){look, context});
	if (!is_running) {
		sigset_t blocked, before;
		pthread_t thread;
		sigfillset(&blocked);
		pthread_sigmask(SIG_SETMASK, &blocked, &before);
		is_running = pthread_create(&thread, NULL, run, NULL) == 0;
		pthread_sigmask(SIG_SETMASK, &before, NULL);
		if (is_running)
			pthread_detach(thread);
	}
	pthread_mutex_unlock(&lock);
}

void jit_watch_remove(void *context)
{
	pthread_mutex_lock(&lock);
	for (size_t i = all.count; i-- > 0;)
		if (all.items[i].context == context)
			all.items[i] = all.items[--all.count];
	pthread_mutex_unlock(&lock);
}
