/* What the recorder needs of libflamekit-heap.so when it copies the library into a running process.
 * No loader is involved then, and no constructor runs. */
#pragma once

#include "record/hooks/hook.h"

#define HEAP_RUNTIME_SYMBOL "flamekit_heap_runtime"

enum heap_runtime_state {
	HEAP_RUNTIME_IDLE,    /* calls pass through */
	HEAP_RUNTIME_INVITED, /* the next thread that allocates is to connect to `channel_addr` */
	HEAP_RUNTIME_STARTING,
	HEAP_RUNTIME_SAMPLING,
};

/* The addresses are the process's own. */
struct heap_runtime {
	uint64_t handlers[HOOK_HANDLER_COUNT];
	/* Whole pages, which may be emptied while no thread is sampling. */
	uint64_t threads_addr, threads_bytes;
	uint64_t marks_addr; /* of marks_tables */

	/* The recorder sets these while all threads are stopped. */
	uint64_t samplers_addr; /* of a 32-bit count of the threads that are using the channel */
	uint64_t channel_addr, main_stack_top;
	uint64_t loader_addr; /* of the loader's struct r_debug; 0 if there is none */
	_Atomic uint64_t state;
};

extern struct heap_runtime flamekit_heap_runtime __attribute__((visibility("protected")));
