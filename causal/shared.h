/* The memory that the launcher shares with the runtime inside the profiled program.
 *
 * The runtime samples, pauses and counts. Whatever needs a library or an allocation is the
 * launcher's: it names addresses, says how to step over their frames, and decides on experiments.
 * The program may scribble here, so the launcher checks every index that it reads. */
#pragma once

#include "causal/ledger.h"
#include "core/base/hash.h"

#include <stdbool.h>

#define SHARED_VARIABLE "FLAMEKIT_CAUSAL" /* holds a path that opens the memory */
#define SHARED_VERSION 1u

#define SHARED_POINTS 64u
#define SHARED_NAME_BYTES 256u
#define SHARED_PLACES (1u << 19)
#define SHARED_BUCKETS (2 * SHARED_PLACES)
#define SHARED_QUESTIONS 64u
#define SHARED_SAMPLES 4096u
#define SHARED_SAMPLE_DEPTH 252u

/* The layout and the kinds are those of coz's ABI. */
struct counter {
	_Atomic size_t count;
	size_t unused;
};

enum counter_kind {
	COUNTER_THROUGHPUT = 1,
	COUNTER_BEGIN,
	COUNTER_END,
};

struct shared_point {
	_Alignas(64) struct counter visits; /* for a latency point, its ends */
	struct counter begins;
	_Alignas(64) uint32_t is_latency;
	char name[SHARED_NAME_BYTES];
	/* Requests in flight when last seen, and their integral over the imagined program's time.
	 */
	int64_t in_flight, in_flight_area;
};

/* Everything that an experiment measures, at one moment. */
struct reading {
	uint64_t time_ns, delay_ns, selected_ns;
	struct point_reading {
		uint64_t visits, begins;
		int64_t in_flight_area;
	} points[SHARED_POINTS];
};

/* The launcher arms it; the first thread to see the visit takes the reading and rings. */
struct trigger {
	_Atomic uint32_t state;
	uint32_t point;
	uint64_t visits;
	struct reading reading;
};

enum trigger_state {
	TRIGGER_IDLE,
	TRIGGER_ARMED,
	TRIGGER_READING,
	TRIGGER_DONE,
};

enum step_kind {
	STEP_UNKNOWN,
	STEP_ROOT,
	STEP_FROM_SP,
	STEP_FROM_FP,
	STEP_THROUGH_FP, /* the frame address is stored at the offset: a realigned stack */
	STEP_SIGNAL,	 /* a ucontext_t lies at the offset from the stack pointer */
};

#define STEP_IN_REGISTER INT32_MAX
#define STEP_AT_FP INT32_MIN

/* How to get from a frame to its caller's. */
struct step {
	uint32_t kind;
	int32_t frame_offset; /* from the register to the caller's stack pointer */
	/* From that to where each is saved, or STEP_IN_REGISTER. `fp` may also be STEP_AT_FP. */
	int32_t return_offset, fp_offset;
};

/* An address that has been on a sampled stack. Only `selected` changes once it is in a bucket. */
struct place {
	uint64_t key;
	struct step step;
	_Atomic bool selected;
};

enum sample_slot {
	SLOT_EMPTY,
	SLOT_FILLING,
	SLOT_FULL,
};

struct shared_sample {
	_Atomic uint32_t slot;
	uint32_t cpu_ns;
	uint32_t depth;
	uint32_t cut;			      /* the walk did not reach the root */
	uint32_t places[SHARED_SAMPLE_DEPTH]; /* innermost first */
};

/* What bears on how far the result can be trusted. */
struct health {
	_Atomic uint32_t threads, coarse_threads, unsampled_threads;
	_Atomic uint32_t refused_points, forked_points;
	_Atomic uint64_t wakes;		/* waits that another thread ended */
	_Atomic uint64_t outside_wakes; /* waits for a descriptor that no thread of ours wrote */
	_Atomic uint64_t unseen_waits, unseen_ns; /* in calls that we do not wrap */
	_Atomic uint64_t ended_queued_ns; /* what ended threads had spent waiting for a processor */
};

struct shared {
	/* Set before the program starts. */
	uint32_t version;
	int32_t launcher_pid;
	uint32_t sample_period_ns;
	bool ignore_points;

	/* The one process that is profiled. Its addresses are good for one `generation`. */
	_Atomic int32_t owner_pid;
	_Atomic uint32_t generation;
	_Atomic bool over; /* the launcher wants no more */
	_Atomic uint32_t point_count;
	_Atomic bool has_latency_points;
	_Atomic uint32_t speedup_percent;
	struct trigger trigger;

	_Alignas(64) struct ledger ledger;
	_Alignas(64) _Atomic uint64_t selected_ns; /* processor time in selected places */
	_Atomic uint64_t sample_count;
	struct health health;

	/* A thread that meets an unknown address leaves its key in `questions`, rings `doorbell`
	 * and waits for `answers` to change. If its question was overwritten it asks again. */
	_Alignas(64) _Atomic uint32_t doorbell;
	_Atomic uint32_t answers;
	_Atomic bool places_full;
	_Atomic uint64_t questions[SHARED_QUESTIONS];

	struct shared_point points[SHARED_POINTS];
	struct shared_sample samples[SHARED_SAMPLES];
	_Atomic uint32_t buckets[SHARED_BUCKETS]; /* indexes into `places`, whose first is unused */
	struct place places[SHARED_PLACES];
};

#define PLACE_ADDRESS_BITS 48
#define PLACE_ADDRESS_MASK ((UINT64_C(1) << PLACE_ADDRESS_BITS) - 1)
#define PLACE_INTERRUPTED (UINT64_C(1) << PLACE_ADDRESS_BITS)

/* A return address may already belong to the next line or function, so its key holds the byte
 * before it. An interrupted frame has the instruction itself. */
static inline uint64_t place_key(uint32_t generation, uint64_t pc, bool interrupted)
{
	return (uint64_t)generation << (PLACE_ADDRESS_BITS + 1) |
	       (interrupted ? PLACE_INTERRUPTED : 0) | ((pc - !interrupted) & PLACE_ADDRESS_MASK);
}

/* The bucket that holds the key's place, or the empty one where it belongs. */
static inline _Atomic uint32_t *shared_bucket(struct shared *shared, uint64_t key)
{
	size_t at = hash_u64(key) % SHARED_BUCKETS;
	for (size_t tries = 0; tries < SHARED_BUCKETS; tries++, at = (at + 1) % SHARED_BUCKETS) {
		uint32_t index = shared->buckets[at];
		if (!index || shared->places[index % SHARED_PLACES].key == key)
			break;
	}
	return &shared->buckets[at];
}
