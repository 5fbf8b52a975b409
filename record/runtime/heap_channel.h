/* The memory that the recorder shares with libflamekit-heap.so in every process of the command.
 *
 * Processes append records to one ring, under one lock, so the ring has the true order of events:
 * a block's release comes before the next allocation at its address. A writer waits for room
 * rather than drop a record. What a killed process had written is still there to read. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define HEAP_LIBRARY "libflamekit-heap.so"
/* "KEY:PATH". The key, in hexadecimal, tells our file from whatever has that path later. */
#define HEAP_CHANNEL_VARIABLE "FLAMEKIT_HEAP"
#define HEAP_CHANNEL_VERSION 1u

#define HEAP_RING_BYTES (16u << 20)
#define HEAP_MAX_STACK_BYTES (256u << 10)
#define HEAP_MAX_REGISTERS 14
#define HEAP_NAME_BYTES 16
#define HEAP_SITE_COUNT 65536u
#define HEAP_MAX_THINNING_LOG2 31
#define HEAP_RECORD_ALIGNMENT 16u

enum heap_record_kind {
	HEAP_PADDING,	 /* fills the ring's end; only `kind` and `size` are set */
	HEAP_START,	 /* `value` is an enum heap_origin */
	HEAP_ALLOCATION, /* a struct heap_allocation; `value` is the block's address */
	HEAP_RELEASE,	 /* `value` is the block's address */
	HEAP_OWN_MALLOC, /* the program does not call ours */
	HEAP_TEXT,	 /* `value` bytes follow, a piece of the file that the next two end */
	HEAP_MAPPINGS,	 /* the text was /proc/self/maps */
	HEAP_EXIT,	 /* the text was /proc/self/status; releases may still follow */
};

enum heap_origin {
	HEAP_FORKED,
	HEAP_EXECUTED,
};

struct heap_record {
	uint32_t kind;
	uint32_t size; /* with all that follows; a multiple of HEAP_RECORD_ALIGNMENT */
	uint32_t pid, tid;
	uint64_t time_ns;
	uint64_t value;
};

/* `stack_bytes` of the stack follow it. */
struct heap_allocation {
	struct heap_record record;
	uint64_t bytes;
	/* It was taken with probability (1 - exp(-bytes / interval)) / thinning. */
	uint64_t interval;
	uint32_t thinning;
	uint32_t site; /* a hash of the caller, the stack's depth and the size */
	uint32_t stack_bytes;
	uint32_t stack_is_cut;
	char thread_name[HEAP_NAME_BYTES];
	uint64_t register_mask; /* as in struct event_sample */
	uint64_t registers[HEAP_MAX_REGISTERS];
};

struct heap_channel_header {
	uint64_t version, key;
};

struct heap_channel {
	struct heap_channel_header header;
	bool wants_releases;
	/* The mean distance between samples, in bytes. Writers double it from time to time, until
	 * it is `final_interval`, so that small programs are seen in detail. */
	_Atomic uint64_t interval;
	uint64_t final_interval;

	/* Set by the recorder as it goes. */
	_Atomic bool closed;
	_Atomic uint32_t mappings_wanted;   /* a change asks each process for its mappings again */
	_Atomic uint64_t max_thinned_bytes; /* what a thinned sample may stand for */
	_Atomic uint8_t thinning_log2[HEAP_SITE_COUNT];
	/* Both locks are robust. The recorder holds this one for as long as it listens. */
	pthread_mutex_t recorder_lock;

	_Alignas(64) pthread_mutex_t writer_lock;
	uint64_t allocation_count;
	_Atomic uint64_t lost_count; /* samples for whose mark there was no memory */
	_Atomic uint64_t written;    /* bytes, ever */
	_Alignas(64) _Atomic uint64_t read;
	_Alignas(64) char ring[HEAP_RING_BYTES];
};
