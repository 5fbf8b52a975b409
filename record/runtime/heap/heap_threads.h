/* What each thread keeps between calls. Code that is copied into a process cannot have variables of
 * the thread's own, so they are in a table, by the address of the C library's descriptor. */
#pragma once

#include "record/runtime/own_stack.h"

#define HEAP_THREAD_BITS 14

/* A new thread may take over from a dead one that had its descriptor's address. */
struct heap_thread {
	_Alignas(128) _Atomic uintptr_t owner;
	uint64_t distance; /* in bytes, to the next sample; 0 at first */
	/* The frame that is calling the allocator, or 0. Calls from below it are the allocator's
	 * own. */
	uintptr_t calling_frame;
	uint64_t random;
	uint64_t interval; /* the mean that `distance` was drawn with; 0 at first */
	uint32_t tid;
	char name[CHANNEL_NAME_BYTES];
	uint64_t named_ns;
	struct own_stack stack;
};

extern struct heap_thread heap_threads[1 << HEAP_THREAD_BITS] __attribute__((visibility("hidden")));

static inline uintptr_t heap_thread_key(void)
{
	uintptr_t key = 0;
#if defined(__x86_64__)
	__asm__("mov %%fs:0, %0" : "=r"(key));
#elif defined(__aarch64__)
	__asm__("mrs %0, tpidr_el0" : "=r"(key));
#endif
	return key;
}

/* Where a thread's entry is, unless another came first. */
static inline struct heap_thread *heap_thread_home(uintptr_t key)
{
	return &heap_threads[key * 0x9e3779b97f4a7c15 >> (64 - HEAP_THREAD_BITS)];
}

/* The caller's entry; NULL if there is no room for it. */
struct heap_thread *heap_thread_find(void);
