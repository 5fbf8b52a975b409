/* What libflamekit-heap.so sends through the channel. The channel keeps the order of events, so a
 * block's release comes before the next allocation at its address. */
#pragma once

#include "record/runtime/channel.h"

#define HEAP_LIBRARY "libflamekit-heap.so"

#define HEAP_MAX_STACK_BYTES (256u << 10)
#define HEAP_SITE_COUNT 65536u
#define HEAP_ANSWER_COUNT 1024u
#define HEAP_MAX_THINNING_LOG2 31
#define HEAP_ASIDE_BIT (UINT64_C(1) << 55)

enum heap_record_kind {
	/* A struct heap_allocation; `value` is the block's address. */
	HEAP_ALLOCATION = CHANNEL_FIRST_OWN_KIND,
	HEAP_RELEASE, /* `value` is the block's address */
	/* Before a realloc(). The block goes by its address with HEAP_ASIDE_BIT flipped, until it
	 * is released under that, or the call has failed and it is kept. */
	HEAP_SET_ASIDE,
	HEAP_KEPT,
	/* A function's name, a space and a library's path follow. No name stands for all functions,
	 * and no path for the program. */
	HEAP_UNHOOKED,
	/* `value` is the pid that is to run the static program whose path follows, and is waiting
	 * to find itself in `answered_pids`. */
	HEAP_STATIC_EXEC,
	HEAP_FILTERED, /* it sets a seccomp filter, and sends no more */
	HEAP_EXIT,     /* the text of /proc/self/status follows; so may releases */
};

struct heap_allocation {
	struct channel_record record;
	uint64_t bytes;
	/* It was taken with probability (1 - exp(-bytes / interval)) / thinning. */
	uint64_t interval;
	uint32_t thinning;
	uint32_t site; /* a hash of the caller, the stack's depth and the size */
	char thread_name[CHANNEL_NAME_BYTES];
	struct channel_stack stack;
};

struct heap_settings {
	bool wants_releases, wants_static_programs;
	/* The mean distance between samples, in bytes. Writers double it from time to time, until
	 * it is `final_interval`, so that small programs are seen in detail. */
	_Atomic uint64_t interval;
	uint64_t final_interval;

	/* Set by the recorder as it goes. */
	_Atomic uint64_t max_thinned_bytes; /* what a thinned sample may stand for */
	_Atomic uint8_t thinning_log2[HEAP_SITE_COUNT];
	_Atomic uint32_t answered_pids[HEAP_ANSWER_COUNT];

	_Alignas(64) _Atomic uint64_t allocation_count;
	_Atomic bool
		has_rust_allocator; /* Rust's shims have given memory that no other allocator did */
	_Atomic uint64_t unmarked_count; /* calls for which the runtime had no memory */
};

_Static_assert(sizeof(struct heap_settings) <= CHANNEL_SETTINGS_BYTES, "the settings must fit");
