/* A perf map has no times, so a thread looks at those of running processes as they grow. It runs
 * only while there is something to watch. Safe from any thread. */
#pragma once

#define JIT_WATCH_INTERVAL_NS 10000000

void jit_watch_add(void (*look)(void *context), void *context);
/* Once it has returned, there is no further call. Not for `look` to call. */
void jit_watch_remove(void *context);
