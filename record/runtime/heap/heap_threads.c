#include "record/runtime/heap/heap_threads.h"

#include "record/runtime/raw.h"

#include <errno.h>

#define MAX_PROBES 32
#define LARGEST_PAGE_BYTES 65536

_Alignas(LARGEST_PAGE_BYTES) struct heap_thread heap_threads[1 << HEAP_THREAD_BITS];

static bool is_dead(const struct heap_thread *thread)
{
	return thread->tid && RAW(SYS_tgkill, RAW(SYS_getpid), thread->tid, 0) == -ESRCH;
}

struct heap_thread *heap_thread_find(void)
{
	uintptr_t key = heap_thread_key();
	size_t home = (size_t)(heap_thread_home(key) - heap_threads);
	for (size_t i = 0; i < (size_t)2 * MAX_PROBES; i++) {
		struct heap_thread *thread =
			&heap_threads[(home + i % MAX_PROBES) % (1 << HEAP_THREAD_BITS)];
		uintptr_t owner = thread->owner;
		if (owner == key)
			return thread;
		if ((!owner || (i >= MAX_PROBES && is_dead(thread))) &&
		    atomic_compare_exchange_strong(&thread->owner, &owner, key)) {
			thread->distance = thread->calling_frame = thread->interval = thread->tid =
				0;
			return thread;
		}
	}
	return NULL;
}
