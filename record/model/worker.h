/* A thread that takes no signals, so that they all reach the one that drives the recording. */
#pragma once

#include "core/base/error.h"

#include <pthread.h>

/* All zeros is "not running". It must not move while it runs. */
struct worker {
	bool running;

	/* Private. */
	pthread_t thread;
	const char *name;
	void (*run)(void *context);
	void *context;
};

bool worker_start(struct worker *worker, const char *name, void (*run)(void *context),
		  void *context, struct error *err);
/* One whose timed waits are on the clock of self_now_ns(). */
void worker_init_condition(pthread_cond_t *condition);
/* Waits for run() to return, if it was started. */
void worker_join(struct worker *worker);
/* Asks that the calling thread get a processor as soon as it wakes, as far as we may. */
void worker_hurry(void);
